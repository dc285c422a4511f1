#include "transport/protocol/requests.hpp"

#include <algorithm>
#include <vector>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

requests::entry* requests::find(message_number request) {
  if (open_ != 0 && entries_.front().place.number == request && entries_.front().open) [[likely]] {
    return &entries_.front();
  }
  const auto found = std::partition_point(entries_.begin(), entries_.end(), [=](const entry& each) {
    return each.place.number < request;
  });
  return found != entries_.end() && found->place.number == request && found->open ? &*found
                                                                                  : nullptr;
}

void requests::drop_holes() {
  while (!entries_.empty() && !entries_.front().open) {
    entries_.drop_front();
  }
  if (entries_.size() > 2 * open_ + 64) { // Behind a slow call, the holes would pile up.
    entries_.erase_if([](const entry& each) { return !each.open; });
  }
}

operation requests::end(entry& ended) {
  const auto whole = critical_section{}; // Whatever else fails, the caller gets the operation.
  WEFT_ASSERT(ended.open && open_ != 0);
  const auto number = ended.place.number;
  const bool was_announced = ended.rendezvous_bytes != 0;
  auto op = std::move(ended.op);
  ended.open = false;
  --open_;
  drop_holes();
  if (!out_->bulk().empty()) {
    out_->bulk().remove(number);
  }
  if (was_announced) {
    incoming_bulk_->remove(answer_id(number));
  }
  return op;
}

operation requests::give_up(entry& ended, errc why) {
  // First, since it may throw: the operation is then still here for the reset to complete.
  out_->reply(control_frame::of(frame_type::cancel,
                                outcome_body{ended.place.number, static_cast<std::uint64_t>(why)}));
  return end(ended);
}

bool requests::handle_answer(message_number request, errc status, const_bytes payload) {
  auto* open = find(request);
  if (open == nullptr) {
    return request < out_->sent();
  }
  if (auto* done = std::get_if<callback<parcel>>(&open->op.done);
      done != nullptr && status == errc::none && !open->op.report.side &&
      open->rendezvous_bytes == 0 && out_->bulk().empty()) {
    // The caller hears first, and the operation is cleared away after that.
    auto taken = std::move(*done);
    open->op.limits.reset();
    open->op.keep.reset();
    open->open = false;
    --open_;
    host_->replied(taken, open->op.wakes_caller, open->op.timing, payload);
    drop_holes();
    out_->complete_delivered();
    return true;
  }
  if (status == errc::none && open->op.kind != operation_kind::call) {
    const bool is_get = open->op.kind == operation_kind::get;
    if (payload.size() != (is_get ? open->op.targets.size() : sizeof(std::uint64_t))) {
      return false;
    }
    if (is_get) {
      open->op.targets.fill_from(payload);
    }
  }
  auto ended = end(*open);
  const bool was_late = status == errc::timed_out && ended.kind == operation_kind::call;
  host_->answered(ended,
                  {was_late ? status : peer_verdict(static_cast<std::uint64_t>(status)), payload});
  out_->complete_delivered();
  return true;
}

bool requests::handle_answer_rendezvous(message_number request, std::uint64_t size) {
  auto* open = find(request);
  if (open == nullptr) {
    return request < out_->sent();
  }
  const bool is_get = open->op.kind == operation_kind::get;
  if (size == 0 || open->rendezvous_bytes != 0 || open->op.kind == operation_kind::atomic ||
      (is_get && size != open->op.targets.size())) {
    return false;
  }
  open->rendezvous_bytes = size;
  if (is_get) {
    incoming_bulk_->add(answer_id(request), {open->op.targets});
  } else {
    without_buffer_.push(request);
    resume();
  }
  return true;
}

bool requests::has_open_get() const noexcept {
  return std::any_of(entries_.begin(), entries_.end(), [](const entry& each) {
    return each.open && each.op.kind == operation_kind::get;
  });
}

bool requests::ended_before(message_number number) const noexcept {
  const auto first = std::find_if(entries_.begin(), entries_.end(), [=](const entry& each) {
    return each.place.number >= number || (each.open && !each.op.is_long_lived);
  });
  return first == entries_.end() || first->place.number >= number;
}

const operation* requests::operation_of(message_number request) {
  const auto* open = find(request);
  return open != nullptr ? &open->op : nullptr;
}

void requests::make_unrepeatable(message_number atomic) {
  if (auto* open = find(atomic)) {
    open->unrepeatable = true;
    out_->log().make_tombstone(open->place.position);
  }
}

void requests::carried_out(message_number request, const result<std::uint64_t>& found) {
  auto* open = find(request);
  if (open == nullptr) {
    return;
  }
  if (found) {
    auto ended = end(*open);
    host_->answered(ended, {errc::none, bytes_of(*found)});
  } else {
    out_->log().make_tombstone(open->place.position);
    host_->complete(end(*open), failure{found.error()});
  }
}

void requests::fail_unrepeatable() {
  auto lost = std::vector<message_number>{}; // First, because a completion may add requests.
  for (const auto& each : entries_) {
    if (each.open && each.unrepeatable) {
      lost.push_back(each.place.number);
    }
  }
  for (const auto number : lost) {
    carried_out(number, failure{because(errc::outcome_unknown, error{errc::link_lost})});
  }
}

void requests::resume() {
  while (!without_buffer_.empty()) {
    auto* open = find(without_buffer_.front());
    auto buffer =
        open != nullptr ? host_->allocate_reply(open->rendezvous_bytes) : fail(errc::cancelled);
    if (!buffer && buffer.error().code() == errc::would_block) {
      return;
    }
    const auto request = without_buffer_.pop();
    if (buffer) {
      incoming_bulk_->add(answer_id(request), {scattered{buffer->bytes}, std::move(buffer->owner)});
      if (incoming_bulk_->find(answer_id(request))->complete()) { // All of it came early.
        handle_landed(request);
      }
    } else if (open != nullptr) {
      host_->complete(give_up(*open), failure{buffer.error()});
      out_->complete_delivered();
    }
  }
}

void requests::handle_landed(message_number request) {
  if (auto* open = find(request)) {
    auto landed = incoming_bulk_->remove(answer_id(request));
    auto ended = give_up(*open); // The cancel lets the peer free the answer.
    host_->answered(ended, {errc::none, landed.bytes.from(0).front(), std::move(landed.owner)});
    out_->complete_delivered();
  }
}

errc requests::forbidden_gap(time_point now) const {
  for (const auto& each : entries_) {
    if (const auto why = each.op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  return errc::none;
}

time_point requests::expire(time_point now) {
  auto earliest = never;
  auto overdue = std::vector<message_number>{}; // First, because a completion may add requests.
  for (const auto& each : entries_) {
    if (each.op.overdue(now) != errc::none && each.op.forbidden_gap(now) == errc::none) {
      overdue.push_back(each.place.number);
    } else {
      earliest = std::min(earliest, each.op.deadline());
    }
  }
  for (const auto number : overdue) {
    auto& ended = *find(number);
    const auto outcome = because(out_->verdict(ended.place), error{ended.op.overdue(now)});
    out_->reclaim(number);
    out_->log().make_tombstone(ended.place.position);
    host_->complete(give_up(ended, outcome.cause()), failure{outcome});
  }
  return earliest;
}

void requests::abort(const error& cause) {
  while (open_ != 0) {
    const auto verdict = out_->verdict(entries_.front().place);
    if (auto ended = end(entries_.front()); ended.awaited()) {
      host_->complete(std::move(ended), failure{because(verdict, cause)});
    }
  }
}

void requests::trim() {
  entries_.trim();
  without_buffer_.trim();
}

} // namespace weft::detail
