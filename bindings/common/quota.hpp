#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace weft::detail::foreign {

/// Bounds how many things of one kind exist at a time. Any thread.
class quota {
  struct give_back {
    void operator()(std::atomic<std::size_t>* /*same*/) const noexcept { --*used; }

    std::shared_ptr<std::atomic<std::size_t>> used;
  };

public:
  /// Counts until it is destroyed, which may be after the quota.
  using share = std::unique_ptr<std::atomic<std::size_t>, give_back>;

  explicit quota(std::size_t limit) : limit_{limit} {}

  /// Null at the limit.
  [[nodiscard]] share take() const noexcept {
    auto taken = share{used_.get(), give_back{used_}};
    return (*used_)++ < limit_ ? std::move(taken) : nullptr;
  }

private:
  std::size_t limit_;
  std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>(0);
};

} // namespace weft::detail::foreign
