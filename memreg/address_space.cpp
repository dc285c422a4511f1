#include "memreg/address_space.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <limits>
#include <memory>

#include <fmt/core.h>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

failure unmapped(address_range range) {
  return fail(errc::unmapped_memory,
              fmt::format("the {} bytes at {:#x} are not all mapped and readable", range.size(),
                          range.begin));
}

} // namespace

std::size_t page_bytes() noexcept {
  static const auto size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return size;
}

result<address_range> address_range::checked(const_bytes bytes) {
  const auto range = of(bytes);
  if (bytes.empty()) {
    return fail(errc::invalid_argument, "the range is empty");
  }
  if (range.end < range.begin ||
      range.end > std::numeric_limits<std::uintptr_t>::max() - page_bytes()) {
    return fail(errc::length_overflow,
                fmt::format("{} bytes from {:#x} run past the end of the address space",
                            bytes.size(), range.begin));
  }
  return range;
}

result<memory_traits> traits_of(address_range range) {
  // Not an ifstream, whose descriptor would cross another thread's exec.
  const auto maps =
      std::unique_ptr<std::FILE, int (*)(std::FILE*)>{std::fopen("/proc/self/maps", "re"), fclose};
  if (!maps) {
    return fail_system(errc::system_error, "reading /proc/self/maps", errno);
  }
  auto traits = memory_traits{};
  auto line = address_range{};
  auto mode = std::array<char, 5>{};
  std::uintmax_t inode = 0;
  for (auto next = range.begin; next < range.end;) {
    if (std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %ju%*[^\n]", &line.begin,
                    &line.end, mode.data(), &inode) != 4 ||
        line.begin > next || (line.end > next && mode[0] != 'r')) {
      return unmapped(range);
    }
    if (line.end > next) {
      traits.writable = traits.writable && mode[1] == 'w';
      traits.private_anonymous = traits.private_anonymous && mode[3] == 'p' && inode == 0;
      next = line.end;
    }
  }
  return traits;
}

result<> check_mapped(address_range range) {
  // MS_ASYNC does nothing, but says ENOMEM if there is a hole.
  const auto pages = range.pages();
  return ::msync(pages.data(), pages.size(), MS_ASYNC) == 0 ? result<>{} : unmapped(range);
}

std::optional<std::size_t> memlock_limit() noexcept {
  auto limit = rlimit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

} // namespace weft::detail
