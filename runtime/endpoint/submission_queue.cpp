#include "runtime/endpoint/submission_queue.hpp"

#include "base/assert.hpp"
#include "base/exhaustion.hpp"

#include <algorithm>
#include <limits>

namespace weft::detail {
namespace {

// Enough for a full queue to be taken while the next one fills.
constexpr std::size_t max_spare_bytes = 4 * submission_queue::limit_bytes;

std::size_t memory_of(const queued_operation& entry) noexcept {
  return sizeof entry + entry.body.capacity();
}

} // namespace

void submission_queue::update_clear() noexcept {
  clear_.store(!gate_ && !moved_ && has_session_ && load_.operations == 0,
               std::memory_order_relaxed);
}

result<submission_queue::admission> submission_queue::judge(const request& asked) const {
  if (moved_) {
    return admission::moved;
  }
  const bool is_wait = asked.form == queued_form::writable_wait;
  if (gate_ && asked.caller != nullptr) {
    const auto* resync = resync_pass::in(*asked.caller);
    const bool passes = gate_.code() == errc::session_reset
                            ? resync != nullptr && *resync == last_reset_
                            : (!is_wait && has_hold(*asked.caller)) ||
                                  (gate_.code() == errc::would_block &&
                                   (is_wait || asked.style == when_full::wait));
    if (!passes) {
      return failure{gate_};
    }
  }
  const bool has_room = is_wait
                            ? load_.writable_waits < max_waits
                            : asked.style == when_full::wait || load_.weight_bytes < asked.limit;
  return has_room ? result<admission>{admission::followed} : fail(errc::would_block);
}

bool submission_queue::has_hold(const caller_handle& caller) const noexcept {
  const auto* held = hold_pass::in(caller);
  return held != nullptr && std::ranges::any_of(holds_, [held](const std::weak_ptr<void>& each) {
           return !each.owner_before(*held) && !held->owner_before(each);
         });
}

result<session_hold> submission_queue::hold(const session_hold& fresh, bool is_for_peer) {
  const auto lock = std::scoped_lock{mutex_};
  if (moved_) {
    return nullptr;
  }
  if (sealed_ || (gate_ && (!is_for_peer || gate_.code() == errc::session_reset))) {
    return failure{gate_.code() == errc::would_block ? error{errc::peer_shutdown} : gate_};
  }
  std::erase_if(holds_, [](const std::weak_ptr<void>& each) { return each.expired(); });
  if (auto shared = holds_.empty() ? nullptr : holds_.back().lock()) {
    return shared;
  }
  holds_.push_back(fresh);
  return fresh;
}

bool submission_queue::is_held() {
  const auto lock = std::scoped_lock{mutex_};
  return !std::ranges::all_of(holds_, &std::weak_ptr<void>::expired);
}

bool submission_queue::seal() {
  const auto lock = std::scoped_lock{mutex_};
  return sealed_ = incoming_.empty() && std::ranges::all_of(holds_, &std::weak_ptr<void>::expired);
}

result<submission_queue::admission> submission_queue::check(const request& asked) {
  const auto lock = std::scoped_lock{mutex_};
  return judge(asked);
}

submission_queue::admission submission_queue::push_own(queued_form form, frame_header header,
                                                       const_bytes payload) {
  const auto asked = request{.form = form, .limit = std::numeric_limits<std::size_t>::max()};
  auto op = header.kind() == operation_kind::message ? operation{.id = header.id} : operation{};
  // Only an endpoint that has never had a link can have moved.
  return *push(asked, op, [&](queued_operation& entry, bool /*may_copy*/) {
    entry.body.append(payload);
    entry.header = header;
    entry.copied_payload_bytes = payload.size();
  });
}

/// Credits go in the order of the queue, or those behind could hold all that the first waits for.
bool submission_queue::take_credit(const request& asked, operation& op) const {
  return load_.without_credit == 0 && binding_side::take(*asked.credit, op.report, asked.report);
}

bool submission_queue::is_for_next_session(const request& asked) const noexcept {
  return asked.caller != nullptr && gate_.code() == errc::would_block && !has_hold(*asked.caller);
}

queued_operation& submission_queue::entry_for(const request& asked) {
  if (asked.form == queued_form::batch && !incoming_.empty() &&
      incoming_.back().form == asked.form &&
      incoming_.back().for_next_session == is_for_next_session(asked)) {
    return incoming_.back();
  }
  if (spare_.empty()) {
    spare_.emplace_back();
  }
  // It is as good as in use: describing it may grow it.
  spare_bytes_ -= std::min(spare_bytes_, memory_of(spare_.front()));
  return spare_.front();
}

void submission_queue::add(queued_operation& entry, const request& asked, operation& op,
                           bool has_credit) noexcept {
  const bool counts = load_.weight_bytes < asked.limit;
  if (incoming_.empty() || &entry != &incoming_.back()) {
    incoming_.splice(incoming_.end(), spare_, spare_.begin());
    entry.form = asked.form;
    entry.op = std::move(op);
    entry.report = asked.report;
    entry.for_next_session = is_for_next_session(asked);
    entry.follows_failed_put = false;
    entry.load = {};
  }
  load_ -= entry.load;
  if (asked.form == queued_form::writable_wait) {
    entry.load = {.writable_waits = 1};
  } else {
    const auto weight = sizeof entry + entry.body.bytes().size() + entry.payload.copied_bytes();
    entry.load = {counts ? weight : 0, 1, has_credit ? 0U : 1U};
  }
  load_ += entry.load;
}

submission_queue::admission submission_queue::announce() noexcept {
  if (is_clear()) {
    update_clear();
  }
  return std::exchange(announced_, true) ? admission::followed : admission::first;
}

void submission_queue::shut(const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  if (gate_.code() != errc::closed) {
    gate_ = why;
    update_clear();
  }
}

void submission_queue::acknowledge_reset(const caller_handle& caller) {
  const auto lock = std::scoped_lock{mutex_};
  const auto* resync = resync_pass::in(caller);
  if (gate_.code() == errc::session_reset && (resync == nullptr || *resync == last_reset_)) {
    gate_ = {};
    update_clear();
  }
}

reset_number submission_queue::last_reset() {
  const auto lock = std::scoped_lock{mutex_};
  return last_reset_;
}

operation_list submission_queue::take_locked() noexcept {
  announced_ = false;
  return std::exchange(incoming_, {});
}

operation_list submission_queue::take() {
  const auto lock = std::scoped_lock{mutex_};
  return take_locked();
}

bool submission_queue::has_arrivals() {
  const auto lock = std::scoped_lock{mutex_};
  return !incoming_.empty();
}

operation_list submission_queue::end_session(const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  if (gate_.code() != errc::closed || why.code() == errc::closed) {
    gate_ = why;
  }
  last_reset_ = reset_number{static_cast<std::uint64_t>(last_reset_) + 1};
  has_session_ = false;
  holds_.clear();
  sealed_ = gate_.code() == errc::closed;
  update_clear();
  return take_locked();
}

void submission_queue::release(const queue_load& freed, operation_list& spent, bool has_session) {
  auto lock = std::unique_lock{mutex_};
  WEFT_ASSERT(freed.operations <= load_.operations && freed.weight_bytes <= load_.weight_bytes);
  load_ -= freed;
  has_session_ = has_session;
  update_clear();
  while (!spent.empty() && spare_bytes_ + memory_of(spent.front()) <= max_spare_bytes) {
    spare_bytes_ += memory_of(spent.front());
    spare_.splice(spare_.begin(), spent, spent.begin());
  }
  lock.unlock();
  spent.clear();
}

result<> submission_queue::writability(bool session_has_room) {
  const auto lock = std::scoped_lock{mutex_};
  if (gate_ && gate_.code() != errc::session_reset) { // Only a pass has got behind a reset's gate.
    return failure{gate_};
  }
  const bool has_room = is_clear() ? session_has_room : load_.weight_bytes < limit_bytes;
  return has_room && load_.without_credit == 0 ? result<>{} : fail(errc::would_block);
}

bool submission_queue::move_to(submission_queue& survivor,
                               const std::function<operation_list()>& backlog,
                               const std::function<void()>& publish) {
  const auto locks = std::scoped_lock{mutex_, survivor.mutex_};
  if (survivor.gate_ && survivor.gate_.code() != errc::session_reset) {
    return false;
  }
  survivor.holds_.insert(survivor.holds_.end(), holds_.begin(), holds_.end());
  survivor.incoming_.splice(survivor.incoming_.end(), backlog());
  survivor.incoming_.splice(survivor.incoming_.end(), incoming_);
  survivor.load_ += std::exchange(load_, {});
  if (gate_) {
    survivor.gate_ = gate_;
    survivor.last_reset_ = last_reset_;
  }
  survivor.update_clear();
  moved_ = true;
  update_clear();
  publish();
  return true;
}

void submission_queue::trim() {
  const auto lock = std::scoped_lock{mutex_};
  spare_.clear();
  spare_bytes_ = 0;
}

} // namespace weft::detail
