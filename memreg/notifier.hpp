#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include <boost/intrusive/list.hpp>

#include <weft/unmap_queue.hpp>

#include "base/doorbell.hpp"
#include "memreg/coverage.hpp"
#include "memreg/range_index.hpp"

namespace weft::detail {

struct fired_watches;

/// Armed while it is in the notifier's index, and fired while it is in its queue's list. It is its
/// own event, so that firing allocates nothing and no event can be lost.
struct watch
    : indexed_range,
      boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  unmap_event event;
  fired_watches* queue = nullptr;
};

/// The part of a queue that the notifier's thread touches.
struct fired_watches {
  doorbell bell;
  boost::intrusive::list<watch, boost::intrusive::constant_time_size<false>> unread{};
};

/// Reads a process's unmap events, and routes each to the queues whose watches it touches.
///
/// A thread inside free() can be asleep on an event while it holds malloc's lock. So the reading
/// thread never allocates or frees, and neither does anyone who holds the one mutex that it takes.
/// It reads under that mutex: whoever takes the mutex after an munmap has returned finds its event
/// routed. Any thread.
class notifier {
public:
  /// The one of this process. The first reference starts it and the last stops it.
  [[nodiscard]] static result<std::shared_ptr<notifier>> shared();

  /// One apart from that. Its thread calls `before_reading`, if given, whenever events wait.
  [[nodiscard]] static result<std::shared_ptr<notifier>> start(
      std::function<void()> before_reading = {});

  notifier(userfault kernel, doorbell stop, std::function<void()> before_reading);
  notifier(const notifier&) = delete;
  notifier& operator=(const notifier&) = delete;
  ~notifier();

  [[nodiscard]] result<> arm(watch& added);

  /// For a watch that is armed, fired or taken.
  void remove(watch& ended);

  /// Unlinks the oldest fired watch, which its owner then removes.
  [[nodiscard]] watch* take(fired_watches& queue);

  /// If true, every change that began before this call has been read.
  [[nodiscard]] bool settled() const noexcept { return kernel_.settled(); }

  [[nodiscard]] bool may_have_event(address_range range) {
    return coverage_->may_have_event(range.pages());
  }

private:
  void read_until_stopped() noexcept;
  void route(address_range changed) noexcept;

  userfault kernel_;
  doorbell stop_;
  std::function<void()> before_reading_;
  std::unique_ptr<coverage> coverage_ = make_coverage(kernel_);
  std::mutex mutex_;
  range_index<watch> armed_;
  std::thread reader_;
};

} // namespace weft::detail
