#include "base/small_file.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace weft::detail {

result<std::string> read_small_file(std::string_view role, const std::string& path,
                                    std::size_t max_kibibytes) {
  const auto named = fmt::format("{} '{}'", role, escaped(path));
  const auto file = descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  auto text = std::string{};
  auto block = std::array<char, 4096>{};
  while (text.size() <= max_kibibytes << 10U) {
    const auto size = file ? ::read(file.get(), block.data(), block.size()) : -1;
    const int number = errno;
    if (size == 0) {
      return text;
    }
    if (size > 0) {
      text.append(block.data(), static_cast<std::size_t>(size));
    } else if (!file || number != EINTR) {
      return fail_system(errc::invalid_argument, "cannot read " + named, number);
    }
  }
  return fail(errc::invalid_argument, fmt::format("{} is over {} KiB long", named, max_kibibytes));
}

} // namespace weft::detail
