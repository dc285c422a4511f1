#include "memreg/arena.hpp"

namespace weft::detail {
namespace {

constexpr std::uintptr_t aligned(std::uintptr_t address) noexcept {
  return (address + arena::alignment - 1) / arena::alignment * arena::alignment;
}

} // namespace

arena::arena(address_range whole) {
  add({aligned(whole.begin), whole.end});
}

void arena::add(address_range stretch) {
  if (stretch.begin < stretch.end) {
    end_by_begin_.emplace(stretch.begin, stretch.end);
    by_size_.emplace(stretch.size(), stretch.begin);
  }
}

void arena::remove(address_range stretch) {
  end_by_begin_.erase(stretch.begin);
  by_size_.erase({stretch.size(), stretch.begin});
}

std::optional<address_range> arena::allocate(std::size_t size) {
  const auto lock = std::scoped_lock{mutex_};
  const auto best = by_size_.lower_bound({size, 0});
  if (best == by_size_.end()) {
    return std::nullopt;
  }
  const auto stretch = address_range{best->second, best->second + best->first};
  const auto cut = std::min(aligned(stretch.begin + std::max<std::size_t>(size, 1)), stretch.end);
  remove(stretch);
  add({cut, stretch.end});
  return address_range{stretch.begin, cut};
}

void arena::release(address_range part) {
  const auto lock = std::scoped_lock{mutex_};
  if (const auto next = end_by_begin_.find(part.end); next != end_by_begin_.end()) {
    part.end = next->second;
    remove({next->first, next->second});
  }
  const auto after = end_by_begin_.lower_bound(part.begin);
  if (after != end_by_begin_.begin() && std::prev(after)->second == part.begin) {
    const auto before = address_range{std::prev(after)->first, part.begin};
    part.begin = before.begin;
    remove(before);
  }
  add(part);
}

} // namespace weft::detail
