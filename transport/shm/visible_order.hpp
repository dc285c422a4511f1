#pragma once

#include <array>
#include <cstdint>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace weft::detail {

/// Two ends of a link in one process see a ring at different addresses, so ThreadSanitizer cannot
/// see the order that the ring gives. This tells it, and in any other build does nothing.
class visible_order {
public:
  /// Both ends give the same `link`.
  explicit visible_order(std::uint64_t link) noexcept : mark_{&marks[link % marks.size()]} {}

#ifdef __SANITIZE_THREAD__
  void before_writing() const noexcept { __tsan_release(mark_); }
  void after_reading() const noexcept { __tsan_acquire(mark_); }
#else
  void before_writing() const noexcept {}
  void after_reading() const noexcept {}
#endif

private:
  static inline std::array<std::uint64_t, 256> marks{};

  std::uint64_t* mark_;
};

} // namespace weft::detail
