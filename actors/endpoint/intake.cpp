#include "actors/endpoint/intake.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

time_point earliest_deadline(const std::vector<operation>& operations) {
  auto earliest = never;
  for (const auto& each : operations) {
    earliest = std::min(earliest, each.deadline());
  }
  return earliest;
}

void move_all(std::vector<operation>& from, std::vector<operation>& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

} // namespace

void intake::update_detour() noexcept {
  detour_.store(gate_ || moved_ || !has_session_ || !incoming_.empty() || waiting_weight_ != 0,
                std::memory_order_relaxed);
}

result<intake::admission> intake::has_room(const caller_handle& caller) {
  const auto lock = std::scoped_lock{mutex_};
  return judge(caller, incoming_.weight() + waiting_weight_ < limit_bytes);
}

result<intake::admission> intake::push_flush(const caller_handle& caller, operation& flush) {
  const auto lock = std::scoped_lock{mutex_};
  auto verdict = judge(caller, incoming_.operations() + waiting_operations_ < max_waits);
  if (verdict == admission::followed) {
    incoming_.add_flush(flush);
    verdict = batch();
  }
  return verdict;
}

intake::admission intake::push_absolution(std::shared_ptr<const message_number> put) {
  const auto lock = std::scoped_lock{mutex_};
  incoming_.add_absolution(std::move(put));
  return batch();
}

void intake::note_waiting() noexcept {
  waiting_weight_ = waiting_.weight();
  waiting_operations_ = waiting_.operations();
}

result<intake::admission> intake::push_writer(const caller_handle& caller, operation& writer,
                                              std::size_t limit) {
  const auto lock = std::scoped_lock{mutex_};
  if (moved_) {
    return admission::moved;
  }
  if (is_shut_to(caller) && gate_.code() != errc::would_block) {
    return failure{gate_};
  }
  if (writer_count_ >= limit) {
    return fail(errc::would_block);
  }
  incoming_writers_.push_back(std::move(writer));
  ++writer_count_;
  return batch();
}

void intake::shut(const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  if (gate_.code() != errc::closed) {
    gate_ = why;
    update_detour();
  }
}

void intake::acknowledge_reset(const caller_handle& caller) {
  const auto lock = std::scoped_lock{mutex_};
  if (gate_.code() == errc::session_reset &&
      resync_pass::in(caller).value_or(last_reset_) == last_reset_) {
    gate_ = {};
    update_detour();
  }
}

reset_number intake::last_reset() {
  const auto lock = std::scoped_lock{mutex_};
  return last_reset_;
}

void intake::gather() {
  waiting_.append(incoming_);
  note_waiting();
  move_all(incoming_writers_, writers_);
  announced_ = false;
}

time_point intake::take() {
  const auto lock = std::scoped_lock{mutex_};
  const auto earliest = std::min(incoming_.next_deadline(), earliest_deadline(incoming_writers_));
  gather();
  return earliest;
}

void intake::drain_into(outbound* out, const std::function<time_point()>& clock) {
  waiting_.drain_into(out, clock);
  const auto lock = std::scoped_lock{mutex_};
  note_waiting();
  has_session_ = out != nullptr;
  update_detour();
}

void intake::wake_writers(const outbound& out, session_host& host,
                          const std::function<bool()>& has_credit) {
  if (writers_.empty()) {
    return;
  }
  const bool credit = has_credit();
  auto outcome = result<>{};
  {
    const auto lock = std::scoped_lock{mutex_};
    const bool room =
        detour() ? incoming_.weight() + waiting_weight_ < limit_bytes : out.writable();
    // Behind a reset's gate, only writers with a pass are waiting.
    const bool shut = gate_ && gate_.code() != errc::session_reset;
    if (shut ? gate_.code() == errc::would_block : !room || !credit) {
      return;
    }
    outcome = shut ? failure{gate_} : result<>{};
    writer_count_ -= writers_.size();
  }
  for (auto& writer : writers_) {
    host.complete(std::move(writer), outcome);
  }
  writers_.clear();
}

time_point intake::expire(time_point now, session_host& host) {
  waiting_.expire(now, host);
  for (auto& writer : writers_) {
    if (const auto why = writer.overdue(now); why != errc::none) {
      host.complete(std::exchange(writer, {}), fail(why));
    }
  }
  const auto ended =
      std::erase_if(writers_, [](const operation& writer) { return !writer.tracked(); });
  const auto lock = std::scoped_lock{mutex_};
  writer_count_ -= ended;
  return std::min(waiting_.next_deadline(), earliest_deadline(writers_));
}

bool intake::empty() {
  const auto lock = std::scoped_lock{mutex_};
  return incoming_.empty() && waiting_.empty();
}

intake::leftovers intake::evict(const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  gather();
  if (gate_.code() != errc::closed || why.code() == errc::closed) {
    gate_ = why;
  }
  last_reset_ = reset_number{static_cast<std::uint64_t>(last_reset_) + 1};
  auto left = leftovers{std::exchange(waiting_, {}), std::exchange(writers_, {})};
  note_waiting();
  writer_count_ = 0;
  has_session_ = false;
  update_detour();
  return left;
}

bool intake::move_to(intake& heir, const std::function<void()>& publish) {
  const auto locks = std::scoped_lock{mutex_, heir.mutex_};
  if (heir.gate_ && heir.gate_.code() != errc::session_reset) {
    return false;
  }
  gather();
  heir.incoming_.append(waiting_);
  heir.writer_count_ += writers_.size();
  move_all(writers_, heir.incoming_writers_);
  if (gate_) {
    heir.gate_ = gate_;
    heir.last_reset_ = last_reset_;
  }
  heir.update_detour();
  moved_ = true;
  update_detour();
  publish();
  return true;
}

void intake::trim() {
  waiting_.trim();
  const auto lock = std::scoped_lock{mutex_};
  incoming_.trim();
}

} // namespace weft::detail
