#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace weft::detail {

/// Counts the bytes that receivers hold. An endpoint's budget is also charged to its parent, the
/// runtime's. Any thread.
class memory_budget : public std::enable_shared_from_this<memory_budget> {
public:
  explicit memory_budget(std::size_t limit_bytes, std::shared_ptr<memory_budget> parent = {});

  /// Uninitialised memory, charged until its last owner goes. It does not check the limit.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t size);

  /// Whether `memory` came from allocate().
  [[nodiscard]] static bool allocated(const std::shared_ptr<void>& memory) noexcept;

  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }

  /// Whether `size` could ever fit.
  [[nodiscard]] bool admits(std::size_t size) const noexcept;

  /// Whether `size` fits now. If not, `wake` is called once after the next release, in the thread
  /// that releases. A later call replaces it.
  [[nodiscard]] bool fits_or_wait(std::size_t size, const std::function<void()>& wake);

  /// Withdraws the wish to be woken.
  void stop_waiting();

private:
  struct refund;

  [[nodiscard]] bool fits_or_enlist(std::size_t size, std::uint64_t waiter,
                                    const std::function<void()>& wake);
  void release(std::size_t size);

  std::size_t limit_bytes_;
  std::atomic<std::uint64_t> children_{0};
  std::uint64_t number_; ///< Its key among waiters, here and in the parent.
  std::shared_ptr<memory_budget> parent_;
  // Both are sequentially consistent: a waiter sets awaited_ and then reads used_bytes_, a release
  // does the reverse, so one of them sees the other.
  std::atomic<std::size_t> used_bytes_{0};
  std::atomic<bool> awaited_{false};
  std::mutex mutex_;
  std::map<std::uint64_t, std::function<void()>> waiters_;
};

} // namespace weft::detail
