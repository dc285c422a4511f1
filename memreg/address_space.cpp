#include "memreg/address_space.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <limits>

#include <fmt/core.h>

#include "base/failure.hpp"

namespace weft::detail {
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

failure address_range::unmapped() const {
  return fail(errc::unmapped_memory,
              fmt::format("the {} bytes at {:#x} are not all mapped and readable", size(), begin));
}

result<> check_mapped(address_range range) {
  // MS_ASYNC does nothing, but says ENOMEM if there is a hole.
  const auto pages = range.pages();
  return ::msync(pages.data(), pages.size(), MS_ASYNC) == 0 ? result<>{} : range.unmapped();
}

std::optional<std::size_t> memlock_limit() noexcept {
  auto limit = rlimit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

} // namespace weft::detail
