#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>

#include <weft/runtime.hpp>

#include "reporter.hpp"

namespace weft::libfabric {

/// An endpoint's multi-receive buffers, and the untagged receives that were posted behind them.
///
/// weft gives each receive one message. So what is left of a multi-receive buffer is posted again
/// after each, and a later receive that could take the same messages waits here until the buffer is
/// used up. Any thread.
class receive_line {
public:
  struct request {
    weft::endpoint source{}; ///< Empty for any.
    buffer<std::byte> target{};
    const reporter* told = nullptr;
    void* context = nullptr;
    /// Set for a multi-receive buffer: it is released when less than this is left.
    std::optional<std::size_t> min_free_bytes{};
  };

  explicit receive_line(const runtime& node) noexcept : node_{&node} {}

  /// If so, an ordinary receive can go straight to weft.
  [[nodiscard]] bool is_empty() const noexcept { return is_empty_.load(std::memory_order_acquire); }

  void add(request wanted);

  /// False if there is no such receive here.
  [[nodiscard]] bool cancel(void* context);

private:
  struct entry : request {
    bool is_posted = false;
    bool is_cancelled = false;
  };
  using place = std::list<entry>::iterator;

  void handle_message(place buffer, const result<receipt>& got);

  // Under the mutex.
  void post_what_may();
  [[nodiscard]] bool post(place waiting);
  static void fail(const entry& ended, const error& why);

  const runtime* node_;
  std::atomic<bool> is_empty_{true};
  std::mutex mutex_;
  std::list<entry> line_;
};

} // namespace weft::libfabric
