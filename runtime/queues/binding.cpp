#include "runtime/queues/binding.hpp"

#include "runtime/queues/completion_queue_state.hpp"
#include "runtime/queues/counter_state.hpp"

namespace weft::detail {

std::shared_ptr<binding_side> binding_side::make(const weft::binding& wanted) {
  return wanted.queue || wanted.counter ? std::make_shared<binding_side>(wanted) : nullptr;
}

binding_side::binding_side(const weft::binding& wanted)
    : queue_{wanted.queue ? handle_access::of(wanted.queue)->shared_from_this() : nullptr},
      counter_{handle_access::of(wanted.counter)},
      selective_{wanted.selective},
      report_by_default_{wanted.report_by_default},
      max_credits_{wanted.credits} {}

binding_side::binding_side(const binding_side& like)
    : queue_{like.queue_},
      counter_{like.counter_},
      selective_{like.selective_},
      report_by_default_{like.report_by_default_},
      max_credits_{like.max_credits_} {}

bool binding_side::take_credit_and_place() noexcept {
  auto left = credits_.load();
  while (left != 0 && !credits_.compare_exchange_weak(left, left - 1)) {
  }
  if (left == 0) {
    return false;
  }
  // Also for one whose success has no entry: its failure would.
  if (queue_ && !queue_->take_place()) {
    ++credits_;
    return false;
  }
  return true;
}

[[gnu::noinline]] bool binding_side::take(const std::shared_ptr<binding_side>& side,
                                          report_ticket& ticket, report_request asked) {
  if (!side->take_credit_and_place()) {
    return false;
  }
  ticket.side = side;
  ticket.context = asked.context;
  ticket.wants_entry =
      !asked.inject && (!side->selective_ || asked.report.value_or(side->report_by_default_));
  return true;
}

[[gnu::noinline]] void binding_side::give_back() {
  WEFT_ASSERT(credits_ < max_credits_);
  ++credits_;
  if (queue_) {
    queue_->free_places(1);
  }
}

void binding_side::finish(std::size_t shard, const report_ticket& ticket, full_entry&& entry) {
  const bool success = !entry.failure;
  if (success && !ticket.wants_entry) {
    give_back();
  } else {
    ++credits_;
    entry.context = ticket.context;
    add_entry(shard, std::move(entry));
  }
  count(success); // Last, so that whoever waits for the count finds the entry and the credit.
}

bool binding_side::take_place_or_wait(std::uint64_t waiter, const std::function<void()>& wake) {
  while (queue_ && !queue_->take_place()) {
    if (!queue_->has_place_or_wait(waiter, wake)) {
      return false;
    }
  }
  return true;
}

void binding_side::add_entry(std::size_t shard, full_entry&& entry) {
  if (queue_) {
    queue_->add(shard, std::move(entry));
  }
}

void binding_side::count(bool success) {
  if (counter_) {
    counter_->count(success);
  }
}

bool binding_side::has_room_or_wait(std::uint64_t waiter, const std::function<void()>& wake) {
  return credits_ != 0 && (!queue_ || queue_->has_place_or_wait(waiter, wake));
}

result<> binding_slot::set(const bindings& wanted) {
  if (wanted.transmit.credits == 0 || wanted.receive.credits == 0) {
    return fail(errc::invalid_argument, "a binding needs at least one credit");
  }
  publish({binding_side::make(wanted.transmit), binding_side::make(wanted.receive),
           wanted.count_remote_access, wanted.put_spends_receive});
  return {};
}

void binding_slot::copy_from(const binding_slot& other) {
  if (const auto* model = other.get()) {
    auto sides = *model;
    for (auto* side : {&sides.transmit, &sides.receive}) {
      *side = *side ? std::make_shared<binding_side>(**side) : nullptr;
    }
    publish(std::move(sides));
  }
}

void binding_slot::adopt(const binding_slot& other) {
  if (const auto* sides = other.get()) {
    publish(*sides);
  }
}

void binding_slot::publish(bound_sides sides) {
  const auto lock = std::scoped_lock{mutex_};
  all_.push_back(std::make_unique<bound_sides>(std::move(sides)));
  current_.store(all_.back().get(), std::memory_order_release);
}

credit_levels binding_slot::credits() const noexcept {
  const auto* sides = get();
  const auto left = [](const auto& side) { return side ? side->credits() : 0; };
  return sides == nullptr ? credit_levels{}
                          : credit_levels{left(sides->transmit), left(sides->receive)};
}

} // namespace weft::detail
