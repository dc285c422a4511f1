// The endpoints' side of the matcher: messages, and the ends of their sessions.

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/matcher.hpp"

namespace weft::detail {

/// Gives a receive back to the matcher, unless the message that is arriving in it comes whole.
class matcher::fetch_guard final : public detail::in_flight_reference {
public:
  fetch_guard(std::shared_ptr<matcher> owner, posted_receive& receive,
              const message_label& fetched) noexcept
      : label{fetched}, owner_{std::move(owner)}, receive_{&receive} {}

  ~fetch_guard() override {
    if (receive_ != nullptr) {
      owner_->give_back(*receive_);
    }
  }

  [[nodiscard]] bool is_recalled() const noexcept override {
    return receive_ != nullptr && receive_->recalled;
  }

  [[nodiscard]] posted_receive& release() noexcept { return *std::exchange(receive_, nullptr); }

  const message_label label;

private:
  std::shared_ptr<matcher> owner_;
  posted_receive* receive_;
};

unexpected_message* matcher::find_in_lane(partition& part, const message_label& label) {
  if (part.absent.size() == part.at_senders) [[likely]] {
    return nullptr;
  }
  const auto found = part.absent.find({label.session, label.number});
  return found != part.absent.end() ? found->second : nullptr;
}

matcher::match_result matcher::match(const message_label& label, bool is_large) {
  const auto whole = critical_section{};
  auto& part = partition_of(*label.source);
  const auto lock = std::scoped_lock{part.mutex};
  auto found = match_result{};
  const auto fetches = [&](const posted_receive& receive) {
    return is_large && receive.buffer.size() >= label.size;
  };
  auto* known = find_in_lane(part, label);
  if (known == nullptr) [[likely]] {
    found.receive = take_posted(part, label.key());
  } else if (known->state == unexpected_message::fate::taken) {
    found = {known->receive, known->receive == nullptr};
    // A claim has to be remembered until the data is here, in case the fetch starts over.
    if (found.is_discarded || !found.receive->is_for_claim || !fetches(*found.receive)) {
      drop(*std::exchange(known, nullptr));
    }
  }
  if (auto* receive = found.receive; receive != nullptr) [[likely]] {
    receive->message = known;
    receive->state = posted_receive::stage::ended;
    if (fetches(*receive)) {
      receive->state = posted_receive::stage::fetching;
      receive->source = label.source->shared_from_this();
      receive->fetches = label.number;
    }
  } else if (label.put_at) {
    part.stalled.emplace(label.session, label.source->shared_from_this());
  }
  return found;
}

target_buffer matcher::fetch_into(posted_receive& receive, const message_label& label) {
  return {receive.buffer.first(label.size), nullptr, persistently([&] {
            return std::make_shared<fetch_guard>(shared_from_this(), receive, label);
          })};
}

message_label matcher::complete_fetch(target_buffer& landed) {
  const auto whole = critical_section{};
  auto& guard = static_cast<fetch_guard&>(*landed.guard);
  auto& receive = guard.release();
  {
    const auto lock = std::scoped_lock{partition_of(*guard.label.source).mutex};
    receive.state = posted_receive::stage::ended;
    if (auto* message = std::exchange(receive.message, nullptr)) {
      drop(*message);
    }
  }
  complete(receive, guard.label, {});
  return guard.label;
}

[[gnu::noinline]] bool matcher::keep(const message_label& label, location where,
                                     stored_payload payload) {
  const auto whole = critical_section{};
  auto& part = partition_of(*label.source);
  auto held = locks{{&part, 1}};
  const bool is_full =
      where == location::at_sender && part.at_senders >= node_->options.max_receives;
  if (is_full) {
    where = location::in_lane;
    part.stalled.emplace(label.session, label.source->shared_from_this());
  }
  auto* known = find_in_lane(part, label);
  auto& message = known != nullptr ? *known : part.messages.take();
  if (known == nullptr) {
    message.key = label.key();
    message.order = arrivals_.fetch_add(1, std::memory_order_relaxed);
    message.label = label;
    message.source = label.source->shared_from_this();
  }
  message.payload = std::move(payload);
  move_message(part, message, where);
  auto work = known == nullptr                                   ? offer(message)
              : message.state == unexpected_message::fate::taken ? pair(message, message.receive)
                                                                 : follow_up{};
  held.unlock();
  carry_out(std::move(work), receive_completions::timing::now_if_possible);
  return !is_full;
}

void matcher::retract(endpoint_state& source, std::uint64_t session, message_number first,
                      message_number last, bool spare_claimed) {
  const auto whole = critical_section{};
  auto& part = partition_of(source);
  const auto next_from = [&](message_number number) -> unexpected_message* {
    const auto found = part.absent.lower_bound({session, number});
    return found != part.absent.end() && found->first <= std::pair{session, last} ? found->second
                                                                                  : nullptr;
  };
  if (const auto held = locks{{&part, 1}}; next_from(first) == nullptr) {
    return;
  }
  auto parted = std::vector<posted_receive*>{};
  auto held = locks{partitions_};
  while (auto* message = next_from(first)) {
    first = message->label.number + 1;
    auto* receive = message->receive;
    const bool is_open = message->state == unexpected_message::fate::open;
    if (spare_claimed && !is_open && (receive == nullptr || receive->is_for_claim)) {
      continue;
    }
    if (is_open) {
      part.unexpected.remove(*message);
    }
    if (receive != nullptr) {
      receive->message = nullptr;
      if (receive->state == posted_receive::stage::paired) { // Otherwise its guard gives it back.
        parted.push_back(receive);
      }
    }
    message->state == unexpected_message::fate::claimed
        ? move_message(part, *message, location::lost)
        : drop(*message);
  }
  auto work = std::vector<follow_up>{};
  for (auto* receive : parted) {
    work.push_back(repost(*receive));
  }
  held.unlock();
  carry_out(std::move(work));
}

void matcher::end_source(endpoint_state& source, std::uint64_t session, const error& why) {
  const auto whole = critical_section{};
  auto& part = partition_of(source);
  auto work = std::vector<follow_up>{};
  auto held = locks{{&part, 1}};
  part.stalled.erase(session);
  for (auto* receive : part.posted.remove_all(session)) {
    work.push_back(fail_receive(*receive, why));
  }
  held.unlock();
  carry_out(std::move(work));
}

bool matcher::merge_sources(endpoint_state& source, endpoint_state& survivor,
                            const std::function<bool()>& merge) {
  const auto whole = critical_section{};
  auto work = std::vector<follow_up>{};
  auto held = locks{partitions_};
  if (!merge()) {
    return false;
  }
  auto& part = partition_of(survivor);
  for (auto* receive : partition_of(source).posted.remove_all(source.session_key())) {
    receive->key.source = survivor.session_key();
    receive->table = survivor.shard().index;
    receive->order = part.receives_added++;
    receive->source = nullptr;
    work.push_back(repost(*receive));
  }
  std::ignore = share_quota_out(nullptr);
  held.unlock();
  carry_out(std::move(work));
  return true;
}

} // namespace weft::detail
