#pragma once

#include <atomic>
#include <utility>

namespace weft::detail {

/// Counters for things that come and go. A cell is lent again and again and never freed, so a
/// scrape walks the list without a lock. Any thread.
template <class Cell>
class cell_list {
public:
  struct alignas(128) entry : Cell {
    /// Hands the cell from one writer to the next: release() pairs with claim().
    std::atomic<bool> claimed{true};
    entry* next = nullptr;

    void release() noexcept { claimed.store(false, std::memory_order_release); }
  };

  cell_list() noexcept = default;
  cell_list(const cell_list&) = delete;
  cell_list& operator=(const cell_list&) = delete;

  ~cell_list() {
    for (auto* next = first_.load(); next != nullptr;) {
      delete std::exchange(next, next->next);
    }
  }

  /// A cell as its last user left it, or else a new one.
  [[nodiscard]] entry& claim() {
    for (auto* each = first_.load(); each != nullptr; each = each->next) {
      if (!each->claimed && !each->claimed.exchange(true, std::memory_order_acquire)) {
        return *each;
      }
    }
    auto* made = new entry{};
    made->next = first_.load();
    while (!first_.compare_exchange_weak(made->next, made)) {
    }
    return *made;
  }

  /// Also those that nobody has claimed now.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto* each = first_.load(); each != nullptr; each = each->next) {
      visit(*each);
    }
  }

private:
  std::atomic<entry*> first_{nullptr};
};

} // namespace weft::detail
