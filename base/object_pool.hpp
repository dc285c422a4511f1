#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace weft::detail {

/// Keeps up to `MaxSpare` objects to be used again, so that a steady flow allocates nothing. They
/// come back as they were given. One thread at a time.
template <class T, std::size_t MaxSpare>
class object_pool {
public:
  /// The caller owns it until give_back(). Throws std::bad_alloc.
  [[nodiscard]] T& take() {
    if (spare_.empty()) [[unlikely]] {
      return *new T{};
    }
    auto* taken = spare_.back().release();
    spare_.pop_back();
    return *taken;
  }

  void give_back(T& used) {
    auto owned = std::unique_ptr<T>{&used};
    if (spare_.size() < MaxSpare) {
      spare_.push_back(std::move(owned));
    }
  }

private:
  std::vector<std::unique_ptr<T>> spare_;
};

} // namespace weft::detail
