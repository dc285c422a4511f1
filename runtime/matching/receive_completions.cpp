#include "runtime/matching/receive_completions.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/shard/call_host.hpp"

namespace weft::detail {

void receive_completions::serve(const shard_context& shard, std::weak_ptr<void> owner,
                                recycler recycle) {
  shard_ = &shard;
  owner_ = std::move(owner);
  recycle_ = std::move(recycle);
}

receive_completions::~receive_completions() {
  for (auto* each : std::span{used_}.first(used_count_)) {
    delete each;
  }
}

bool receive_completions::may_report_now(const posted_receive& receive,
                                         timing when) const noexcept {
  auto& loop = *shard_->loop;
  const bool calls_host = receive.done && !receive.wakes_caller;
  return loop.is_current() && !has_queued_.load(std::memory_order_relaxed) &&
         (when == timing::now_if_possible ? !calls_host || loop.may_call_host()
                                          : receive.wakes_caller);
}

[[gnu::noinline]] void receive_completions::add(posted_receive& receive, receive_outcome&& outcome,
                                                timing when) {
  const auto whole = critical_section{};
  may_report_now(receive, when) ? report(receive, outcome) : enqueue(receive, std::move(outcome));
}

void receive_completions::add_match(posted_receive& receive, const message_label& label,
                                    timing when) {
  if (receive.report.side || receive.limits || !may_report_now(receive, when)) {
    return add(receive, {label, label.source->handle(), label.size}, when);
  }
  // With only a callback to tell, nothing has to be kept of the outcome.
  call_back(receive, [&] {
    return result<receipt>{
        receipt_of(label, label.source->handle(), is_from_earlier_session(label))};
  });
  recycle(receive);
}

void receive_completions::enqueue(posted_receive& receive, receive_outcome&& outcome) {
  receive.outcome = std::move(outcome);
  auto lock = std::unique_lock{mutex_};
  persistently([&] { queued_.push(&receive); });
  if (!has_queued_.load(std::memory_order_relaxed)) {
    has_queued_.store(true, std::memory_order_relaxed);
    kept_owner_ = owner_.lock();
    lock.unlock();
    report_queued_later();
  }
}

void receive_completions::report_queued_later() {
  if (!shard_->loop->post([this] { report_queued(); })) {
    report_queued(); // The runtime has stopped, and a blocked caller must still hear.
  }
}

/// Null when none is left. `owner` then takes over the reference that has kept this alive.
posted_receive* receive_completions::next_queued(std::shared_ptr<void>& owner) {
  const auto lock = std::scoped_lock{mutex_};
  if (!queued_.empty()) {
    return queued_.pop();
  }
  has_queued_.store(false, std::memory_order_relaxed);
  owner = std::move(kept_owner_);
  return nullptr;
}

void receive_completions::report_queued() {
  auto owner = std::shared_ptr<void>{};
  auto& loop = *shard_->loop;
  while (auto* next = next_queued(owner)) {
    auto outcome = std::move(next->outcome);
    report(*next, outcome);
    if (!loop.is_closed() && !loop.may_call_host()) {
      return report_queued_later();
    }
  }
}

[[gnu::noinline]] void receive_completions::add_entry(posted_receive& receive,
                                                      const receive_outcome& outcome,
                                                      bool is_old) const {
  const auto& label = outcome.label;
  auto entry = full_entry{};
  entry.flags = receive.report.flags | (label.data ? entry_flag::remote_data : 0) |
                (label.put_at ? entry_flag::remote_put : 0) |
                (is_old && !outcome.failure ? entry_flag::earlier_session : 0);
  entry.length = outcome.length;
  entry.buffer = outcome.source ? label.put_at.value_or(receive.buffer.data()) : nullptr;
  entry.data = label.data.value_or(0);
  entry.tag = label.tag;
  entry.source = outcome.source;
  entry.failure = outcome.failure;
  entry.overflow =
      label.size - (outcome.failure ? std::min(label.size, receive.buffer.size()) : outcome.length);
  receive.report.wants_entry = receive.report.wants_entry || label.put_at;
  std::exchange(receive.report.side, nullptr)
      ->finish(shard_->index, receive.report, std::move(entry));
}

void receive_completions::report(posted_receive& receive, receive_outcome& outcome) {
  const auto& label = outcome.label;
  receive.limits.reset();
  // Only now, since the source's reset may have come after the match.
  const bool is_old = outcome.source && is_from_earlier_session(label);
  if (receive.report.side) {
    add_entry(receive, outcome, is_old);
  }
  call_back(receive, [&] {
    return outcome.failure
               ? result<receipt>{failure{outcome.failure}}
               : receipt_of(label, std::move(outcome.source), is_old, label.size - outcome.length);
  });
  recycle(receive);
}

template <class MakeResult>
void receive_completions::call_back(posted_receive& receive, const MakeResult& make_result) {
  if (!receive.done) {
    return;
  }
  if (receive.wakes_caller && !receive.is_from_any_source() && shard_->loop->is_current()) {
    shard_->driver->consider_stepping_aside();
  }
  call_host(*shard_->counters, [&] { receive.done(make_result()); });
  receive.done = nullptr;
}

void receive_completions::recycle(posted_receive& receive) {
  if (receive.keep || receive.source) {
    receive.buffer = {};
    receive.keep.reset();
    receive.source.reset();
  }
  used_[used_count_++] = &receive;
  if (used_count_ == used_.size()) {
    recycle_(std::span{used_}.first(std::exchange(used_count_, 0)));
  }
}

} // namespace weft::detail
