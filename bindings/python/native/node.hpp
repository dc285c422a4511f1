#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "../../common/inbox.hpp"
#include "../../common/quota.hpp"
#include "buffers.hpp"

namespace weft::python {

using detail::foreign::quota;
using detail::foreign::sleeper;

struct operation_ended {
  std::uint64_t token; ///< What the event loop that awaits the operation calls it.
};

struct message_arrived {
  endpoint source;
  message_id id;
  loan body;
};

/// An event or a log record, of which only so many may wait.
template <class Subject>
struct notice {
  Subject subject;
  quota::share place;
};

struct buffers_discarded {};

/// All that a shard has to tell Python. No shard takes the GIL: it leaves one of these in an inbox.
using item = std::variant<operation_ended, message_arrived, request, notice<endpoint_event>,
                          notice<log_record>, buffers_discarded>;
using inbox = detail::foreign::inbox<item>;

/// The inbox of a runtime's handlers and logs. Any thread.
class home_inbox : public inbox {
public:
  void log(log_record record);
  void tell(const endpoint_event& event);

private:
  quota records_{detail::foreign::max_waiting_notices};
  quota events_{detail::foreign::max_waiting_notices};
  std::atomic<bool> drops_events_{false};
};

/// A runtime, and what all of its Python objects share. Call it with the GIL, except where noted.
class node : public std::enable_shared_from_this<node> {
public:
  /// Operations that have not ended. They wait for room, so nothing else bounds them.
  static constexpr std::size_t max_operations = std::size_t{1} << 20U;

  explicit node(runtime_options options);

  /// False in a forked child, and once stop() has begun. The next two then raise.
  [[nodiscard]] bool is_running() const noexcept { return runtime_ && !made.is_inherited(); }
  [[nodiscard]] const runtime& running() const;
  /// A handle that stays valid without the GIL, while another thread stops the runtime.
  [[nodiscard]] weft::domain domain() const { return running(); }

  /// Drains, and completes every operation. In a forked child it does nothing.
  void stop();
  [[nodiscard]] bool has_stopped() const noexcept { return stopped_; }

  /// Blocks without the GIL. `enlist` gets the sleeper, and gives false if there is no need to
  /// sleep.
  void sleep(duration timeout, const std::function<bool(const sleeper&)>& enlist);

  /// Has collect() release the buffers. Any thread, without the GIL too.
  void discard(std::unique_ptr<pinned> buffers);
  /// An owner for weft, which discards the buffers when its last copy goes.
  [[nodiscard]] std::shared_ptr<pinned> share(std::unique_ptr<pinned> buffers);
  void collect();

  /// Logs the failure of an operation that Python has dropped, at most once a second. Any thread.
  void report_unobserved(const error& failure);

  const birthplace made;
  const std::shared_ptr<home_inbox> home = make_owned<home_inbox>();
  const quota operations{max_operations};
  const duration spin;
  const duration close_timeout;
  /// Shard 0, if Python's threads are to turn it while they wait.
  std::optional<shard> turnable;

private:
  std::unique_ptr<runtime> runtime_; ///< Null from when stop() begins.
  std::vector<sleeper> idle_sleepers_;
  std::atomic<bool> stopped_{false};

  std::mutex mutex_;
  std::vector<std::unique_ptr<pinned>> discarded_;
  std::atomic<bool> has_discarded_{false};
  std::chrono::steady_clock::time_point next_report_;
  std::uint64_t unreported_ = 0;
};

using shared_node = std::shared_ptr<node>;

/// One of weft's handles, as Python holds it.
template <class Handle>
struct bound {
  /// Raises in a forked child.
  const Handle* operator->() const { return &**this; }
  const Handle& operator*() const {
    owner->made.require_same_process();
    return handle;
  }

  shared_node owner;
  Handle handle;
};

} // namespace weft::python
