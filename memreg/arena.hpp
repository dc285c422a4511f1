#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "memreg/address_space.hpp"

namespace weft::detail {

/// Hands out parts of a range: the shortest free stretch that fits, with neighbours joined again as
/// they come back. Its books are kept outside the range, which peers may write to. Any thread.
class arena {
public:
  static constexpr std::size_t alignment = 64;

  explicit arena(address_range whole);

  /// The part may be longer than `size`.
  [[nodiscard]] std::optional<address_range> allocate(std::size_t size);
  void release(address_range part);

private:
  void add(address_range stretch);
  void remove(address_range stretch);

  std::mutex mutex_;
  std::map<std::uintptr_t, std::uintptr_t> end_by_begin_;
  std::set<std::pair<std::size_t, std::uintptr_t>> by_size_;
};

} // namespace weft::detail
