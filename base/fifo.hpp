#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include <boost/circular_buffer.hpp>

namespace weft::detail {

/// A queue that, unlike std::deque, holds no memory at first and stops allocating once it has
/// grown. Pushing invalidates references.
template <class T>
class fifo {
public:
  void push(const T& value) { push(T(value)); }

  void push(T&& value) {
    make_room();
    items_.push_back(std::move(value));
  }

  void push_front(T&& value) {
    make_room();
    items_.push_front(std::move(value));
  }

  void drop_front() { items_.pop_front(); }

  template <class Test>
  void erase_if(const Test& test) {
    items_.erase(std::remove_if(items_.begin(), items_.end(), test), items_.end());
  }

  T pop() {
    auto value = std::move(items_.front());
    items_.pop_front();
    return value;
  }

  /// Gives the memory back if nothing is queued.
  void trim() {
    if (items_.empty()) {
      items_.set_capacity(0);
    }
  }

  [[nodiscard]] bool empty() const noexcept { return items_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return items_.size(); }
  [[nodiscard]] T& front() { return items_.front(); }
  [[nodiscard]] T& operator[](std::size_t index) { return items_[index]; }
  [[nodiscard]] auto begin() { return items_.begin(); }
  [[nodiscard]] auto end() { return items_.end(); }
  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }

  /// The next push then allocates nothing.
  void make_room() {
    if (items_.full()) {
      grow();
    }
  }

private:
  [[gnu::noinline]] void grow() {
    items_.set_capacity(std::max<std::size_t>(4, items_.capacity() * 2));
  }

  boost::circular_buffer<T> items_;
};

} // namespace weft::detail
