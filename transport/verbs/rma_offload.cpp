#include "transport/verbs/rma_offload.hpp"

#include <algorithm>
#include <cstring>

namespace weft::detail {
namespace {

// Send slots that fragments leave to packets.
constexpr std::size_t slots_left_free = packet_lane::reserved_slots + 16;

// With more than this still to move, transfers that hold up other traffic are left to the target,
// whose chunks interleave with it.
constexpr std::uint64_t max_blocking_bytes = std::uint64_t{8} << 20U;

// A smaller payload is not worth ending a packet for.
constexpr std::size_t min_spent_bytes = 512;

bool has_number(frame_header header) noexcept {
  return header.type < frame_type::rejection;
}

bool is_for_the_nic(frame_header header) noexcept {
  const auto kind = header.kind();
  return (header.type == frame_type::message || header.type == frame_type::rendezvous_request) &&
         (kind == operation_kind::put || kind == operation_kind::get || is_nic_atomic(header));
}

rights rights_for(operation_kind kind) noexcept {
  return kind == operation_kind::put   ? rights::remote_write
         : kind == operation_kind::get ? rights::remote_read
                                       : rights::nic_atomic;
}

} // namespace

verbs_rma_offload::verbs_rma_offload(session& source, const rail_list& rails, packet_lane& lane,
                                     domain_memory memory, const waker& clock)
    : session_{&source},
      out_{&source.out()},
      rails_{&rails},
      memory_{std::move(memory)},
      clock_{&clock},
      balance_{balance_by_speed(rails)},
      keys_{lane},
      next_{out_->sent(), std::max(out_->unsent_from(), out_->log().head())},
      passive_{out_->finished()} {
  auto& log = out_->log();
  log.publish();
  for (auto position = next_.position; position < log.published();) {
    const auto header = load<frame_header>(log.frame_at(position));
    next_.number -= has_number(header) ? 1U : 0U;
    position += frame_bytes(header.size);
  }
  target_puts_ = next_.number;
}

bool verbs_rma_offload::holds(message_number operation) const noexcept {
  const auto found = std::partition_point(
      jobs_.begin(), jobs_.end(), [=](const job& each) { return each.place.number < operation; });
  return found != jobs_.end() && found->place.number == operation &&
         (!found->handed_over || found->fragments_open != 0);
}

arrival verbs_rma_offload::frame_of(logged_at place) const noexcept {
  const auto* frame = out_->log().frame_at(place.position);
  const auto header = load<frame_header>(frame);
  const auto body = const_bytes{frame + header_bytes, header.size};
  const auto* plan =
      has_number(header) && is_transfer(header) ? out_->plan_of(place.number) : nullptr;
  return {header, place.number,
          body.subspan(header.type == frame_type::rendezvous_request ? sizeof(rendezvous_body) : 0),
          plan != nullptr ? plan->listed_ranges() : const_bytes{}};
}

void verbs_rma_offload::start_work() {
  auto& log = out_->log();
  log.publish();
  while (next_.position < log.published()) {
    const auto frame = frame_of(next_);
    const auto decided =
        is_for_the_nic(frame.header) && !passive_ ? consider(frame) : plan::leave_to_target;
    if (decided == plan::wait) {
      break;
    }
    if (decided == plan::leave_to_target) {
      const bool is_put = has_number(frame.header) && frame.header.kind() == operation_kind::put;
      target_puts_ = is_put ? next_.number + 1 : target_puts_;
      make_way_for(frame.header);
    }
    next_.number += has_number(frame.header) ? 1U : 0U;
    next_.position += frame_bytes(frame.header.size);
  }
  if (is_quiet()) {
    return;
  }
  while (jobs_posted_ - jobs_retired_ < jobs_.size()) {
    auto& next = jobs_[jobs_posted_ - jobs_retired_];
    if (next.unposted.empty()) {
      ++jobs_posted_;
    } else if (!(next.kind == operation_kind::atomic ? post_atomic(next) : post_fragment(next))) {
      break;
    }
  }
  drop_handed_over();
  keys_.return_unused();
}

[[gnu::noinline]] verbs_rma_offload::plan verbs_rma_offload::consider(const arrival& frame) {
  const auto opened = operation_header::read(frame).value_or(operation_header{});
  auto made = job{next_, frame.header.kind()};
  auto decided = find_keys(made, opened, is_transfer(frame.header));
  decided = decided == plan::carry_out && !is_its_turn(frame) ? plan::leave_to_target : decided;
  if (decided != plan::carry_out) {
    return decided;
  }
  if (made.kind == operation_kind::get) {
    made.local = out_->asked().operation_of(frame.number)->targets;
  } else if (made.kind == operation_kind::put) {
    made.local = frame.header.type == frame_type::rendezvous_request
                     ? out_->bulk().find(frame.number)->bytes
                     : scattered{opened.payload};
    own_puts_ = frame.number + 1;
  }
  unposted_bytes_ += made.local.size();
  jobs_.push(std::move(made));
  return decided;
}

verbs_rma_offload::plan verbs_rma_offload::find_keys(job& made, const operation_header& opened,
                                                     bool is_transfer) {
  const bool is_atomic = made.kind == operation_kind::atomic;
  auto decided = plan::carry_out;
  auto lacks_answer = false;
  auto is_denied = false;
  std::uint64_t total_bytes = 0;
  for (auto index = opened.range_count(); index-- != 0;) {
    const auto range = opened.range(index);
    auto key = keys_.find(range);
    total_bytes += range.length;
    if (is_atomic && (!key || key->state != key_ring::key::stage::answered)) {
      return plan::wait; // The target cannot do it in the NIC's place.
    }
    if (!key || !key->opens(range, rights_for(made.kind))) {
      (!key || key->state == key_ring::key::stage::asked ? lacks_answer : is_denied) = true;
      decided = plan::leave_to_target; // The other keys are still asked for.
    } else if (range.length != 0) {
      const auto address = key->grant.address + (range.address - key->grant.first);
      made.unposted.push_back({std::move(key), address, range.length});
    }
  }
  // Fetching the keys takes one round trip, and so would the target's rendezvous, whose shard would
  // then have a hand in every fragment. A grant is often used only this once.
  if ((is_transfer || total_bytes >= large_message_bytes) && lacks_answer && !is_denied) {
    return plan::wait;
  }
  return made.unposted.empty() || (is_atomic && made.unposted.front().address % 8 != 0)
             ? plan::leave_to_target
             : decided;
}

bool verbs_rma_offload::is_its_turn(const arrival& frame) const {
  // An atomic enters the log only once what it has to follow has ended.
  const bool is_atomic = frame.header.kind() == operation_kind::atomic;
  if (!is_atomic && (frame.header.flags & frame_flag::fenced) == 0) {
    return true;
  }
  const bool puts_ended = out_->delivered() >= target_puts_ &&
                          (jobs_.empty() || jobs_.begin()->place.number >= own_puts_);
  return (is_atomic || (puts_ended && out_->asked().ended_before(frame.number))) &&
         !out_->follows_failed_put(frame.number);
}

void verbs_rma_offload::make_way_for(frame_header header) {
  if (unposted_bytes_ <= max_blocking_bytes) {
    return;
  }
  const bool is_reply = !has_number(header);
  const bool is_access = header.kind() == operation_kind::put ||
                         header.kind() == operation_kind::get ||
                         header.kind() == operation_kind::control;
  if (is_reply || (!is_access && (header.flags & frame_flag::fenced) == 0)) {
    for (auto index = jobs_posted_ - jobs_retired_; index < jobs_.size(); ++index) {
      // A message has to wait for the puts before it anyway.
      if (auto& each = jobs_[index]; is_reply || each.kind == operation_kind::get) {
        hand_over(each);
      }
    }
  }
}

void verbs_rma_offload::hand_over(job& given) {
  if (given.unposted.empty() || given.kind == operation_kind::atomic) {
    return;
  }
  given.unposted.clear();
  given.handed_over = true;
  unposted_bytes_ -= given.local.size() - given.posted_bytes;
  if (given.kind == operation_kind::put) {
    target_puts_ = std::max(target_puts_, given.place.number + 1);
  }
}

bool verbs_rma_offload::take_recall(const key_name& name) {
  for (auto& each : jobs_) {
    if (std::ranges::any_of(each.unposted,
                            [&](const part& left) { return left.key->grant.name == name; })) {
      hand_over(each);
    }
  }
  return keys_.take_recall(name);
}

std::size_t verbs_rma_offload::soonest_rail(std::size_t bytes) const noexcept {
  const auto done_at = [&](std::size_t rail) {
    const auto taken = std::min(bytes, fragment_limit(*rails_, balance_, rail));
    return load_of(rail) + static_cast<double>(taken) / balance_.share(rail);
  };
  std::size_t soonest = 0;
  for (std::size_t rail = 1; rail < rails_->size(); ++rail) {
    soonest = done_at(rail) < done_at(soonest) ? rail : soonest;
  }
  return soonest;
}

[[gnu::noinline]] bool verbs_rma_offload::post_fragment(job& next) {
  auto& range = next.unposted.back();
  auto local = next.local.from(next.posted_bytes).front();
  const bool is_put = next.kind == operation_kind::put;
  auto& first_rail = *rails_->front();
  const bool pinned = is_put ? first_rail.in_log(local) : local.size() <= queue_pair::staging_bytes;
  const auto index = pinned ? 0 : soonest_rail(std::min(local.size(), range.length));
  auto& rail = *(*rails_)[index];
  if (rail.free_slots() <= slots_left_free ||
      load_of(index) >= static_cast<double>(fragments_per_rail(*rails_) * fragment_bytes)) {
    return false;
  }

  local =
      local.first(std::min({local.size(), range.length, fragment_limit(*rails_, balance_, index)}));
  auto made =
      fragment{jobs_posted_, index, local,
               pinned && !is_put ? rail.staging().first(local.size()) : const_bytes{}, range.key};
  if (!pinned) {
    auto memory = fragment_memory::prepare(rail.owner(), &memory_, local,
                                           is_put ? 0U : unsigned{IBV_ACCESS_LOCAL_WRITE}, false);
    if (!memory) {
      if (fragments_.empty()) { // Otherwise those before it may make room.
        hand_over(next);
      }
      return fragments_.empty();
    }
    made.memory = std::move(*memory);
    made.posted_at = clock_->now();
  }
  const auto element =
      pinned ? element_of(made.staged.empty() ? local : made.staged, rail.log_region())
             : element_of(made.memory->for_the_card(), made.memory->region());
  const auto place = remote_place{range.address, range.key->grant.keys[index]};
  const auto purpose = work{work::owner::access, fragments_retired_ + fragments_.size()};
  is_put ? rail.write(element, place, rails_->size() != 1, purpose)
         : rail.read(element, place, purpose);
  fragments_.push(std::move(made));

  bytes_in_flight_[index] += local.size();
  unposted_bytes_ -= local.size();
  next.posted_bytes += local.size();
  ++next.fragments_open;
  range.address += local.size();
  range.length -= local.size();
  if (range.length == 0) {
    next.unposted.pop_back();
  }
  return true;
}

bool verbs_rma_offload::post_atomic(job& next) {
  const auto& range = next.unposted.back();
  const auto index = range.key->grant.atomics_rail;
  auto& rail = *(*rails_)[index];
  if (rail.free_slots() <= slots_left_free) {
    return false;
  }
  if (!rail.provide_log(0)) {
    rail.fail_with("no memory can be pinned for the results of atomics");
    return false;
  }
  const auto frame = frame_of(next.place);
  const auto opened = operation_header::read(frame).value_or(operation_header{});
  const bool adds =
      static_cast<std::uint8_t>(frame.header.id) == static_cast<std::uint8_t>(atomic_op::add);
  const auto staged = rail.staging().first(sizeof next.found);
  rail.atomic(element_of(staged, rail.log_region()), {range.address, range.key->grant.keys[index]},
              opened.first, adds ? std::nullopt : std::optional{opened.second},
              {work::owner::access, fragments_retired_ + fragments_.size()});
  fragments_.push({jobs_posted_, index, {}, staged, range.key});
  out_->asked().make_unrepeatable(next.place.number);
  ++next.fragments_open;
  next.unposted.clear();
  return true;
}

void verbs_rma_offload::finish(std::uint64_t tag) {
  auto& done = fragments_[tag - fragments_retired_];
  auto& owner = jobs_[done.job - jobs_retired_];
  if (owner.kind == operation_kind::atomic) {
    owner.found = load<std::uint64_t>(done.staged.data());
  } else {
    copy_bytes(const_cast<std::byte*>(done.local.data()), done.staged); // A get's is mutable.
  }
  if (done.memory && owner.kind == operation_kind::get) {
    done.memory->finish_writing();
  }
  if (done.memory && rails_->size() != 1) {
    balance_.note(done.rail, done.local.size(),
                  stopwatch_.finish(done.rail, done.posted_at, clock_->now()));
  }
  --owner.fragments_open;
  bytes_in_flight_[done.rail] -= done.local.size();
  done = {};
  for (; !fragments_.empty() && !fragments_.front().key; ++fragments_retired_) {
    fragments_.drop_front();
  }
  for (drop_handed_over();
       !jobs_.empty() && jobs_.front().fragments_open == 0 && jobs_.front().unposted.empty();
       drop_handed_over()) {
    conclude_oldest();
  }
}

void verbs_rma_offload::drop_handed_over() {
  while (!jobs_.empty() && jobs_.front().handed_over && jobs_.front().fragments_open == 0) {
    jobs_.drop_front();
    jobs_posted_ = std::max(jobs_posted_, ++jobs_retired_);
  }
}

void verbs_rma_offload::conclude_oldest() {
  const auto done = jobs_.pop();
  jobs_posted_ = std::max(jobs_posted_, ++jobs_retired_);

  const auto frame = frame_of(done.place);
  const auto payload = operation_header::read(frame).value_or(operation_header{}).payload;
  const bool has_data = (frame.header.flags & frame_flag::has_immediate) != 0;
  auto notification = frame.header;
  notification.type = frame_type::rma_notification;
  notification.flags &= static_cast<std::uint8_t>(has_data ? ~0U : ~unsigned{frame_flag::confirm});
  auto* start = out_->log().frame_at(done.place.position);
  store(start, notification);
  if (frame.header.type == frame_type::rendezvous_request) {
    std::memmove(start + header_bytes, frame.body.data(), frame.body.size());
  } else if (payload.size() >= min_spent_bytes) {
    spent_.push({payload.data(), start + frame_bytes(notification.size)});
  }

  session_->counters().one_sided_operations.add();
  if (done.kind == operation_kind::put) {
    out_->put_landed(done.place.number, !has_data);
  } else {
    out_->asked().carried_out(done.place.number, done.found);
  }
}

[[gnu::noinline]] void verbs_rma_offload::refuse(std::uint64_t tag, const error& why) {
  const auto& refused = jobs_[fragments_[tag - fragments_retired_].job - jobs_retired_];
  const auto place = refused.place;
  const bool is_put = refused.kind == operation_kind::put;
  const bool counts = !refused.handed_over;
  const auto verdict =
      error{errc::access_denied, "the peer's NIC refused the access: " + why.message()};
  session_->break_link(why);
  if (counts && is_put) {
    out_->refuse_put(place, verdict);
  } else if (counts) {
    out_->asked().carried_out(place.number, failure{verdict});
  }
}

void verbs_rma_offload::release() noexcept {
  next_.position = held_from();
  jobs_ = {};
  fragments_ = {};
}

} // namespace weft::detail
