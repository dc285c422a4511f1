// What the host's side and the endpoints' side of the matcher share: pairing and parting.

#include "runtime/matching/matcher.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/endpoint/endpoint_state.hpp"

namespace weft::detail {

namespace {

[[gnu::noinline]] error truncation(std::size_t size, std::size_t room) {
  return {errc::truncated,
          fmt::format("a message of {} bytes does not fit a receive of {}", size, room)};
}

} // namespace

std::shared_ptr<matcher> matcher::make(const node_context& node) {
  auto made = std::make_shared<matcher>(node);
  for (const auto& shard : node.shards) {
    auto& part = made->partitions_[shard.index];
    part.completions.serve(shard, made, [&part](std::span<posted_receive*> used) {
      const auto whole = critical_section{};
      const auto lock = std::scoped_lock{part.mutex};
      for (auto* each : used) {
        part.receives.give_back(*each);
      }
    });
  }
  return made;
}

matcher::matcher(const node_context& node) : node_{&node}, partitions_(node.shards.size()) {}

matcher::partition& matcher::partition_of(const endpoint_state& source) noexcept {
  return partitions_[source.shard().index];
}

void matcher::enlist(posted_receive& receive) {
  receive.state = posted_receive::stage::posted;
  auto waits_for = std::span{partitions_};
  if (receive.is_from_any_source()) {
    any_source_.add(receive);
    has_any_source_.store(true, std::memory_order_relaxed);
  } else {
    waits_for = waits_for.subspan(receive.table, 1);
    waits_for.front().posted.add(receive);
  }
  if (!receive.key.tagged) {
    for (auto& part : waits_for) {
      if (!part.stalled.empty()) [[unlikely]] {
        wake_stalled(part);
      }
    }
  }
}

void matcher::delist(posted_receive& receive) noexcept {
  WEFT_ASSERT(receive.state == posted_receive::stage::posted);
  receive.state = posted_receive::stage::ended;
  if (receive.is_from_any_source()) {
    any_source_.remove(receive);
    has_any_source_.store(any_source_.size() != 0, std::memory_order_relaxed);
  } else {
    partitions_[receive.table].posted.remove(receive);
  }
}

[[gnu::noinline]] void matcher::wake_stalled(partition& part) {
  for (; !part.stalled.empty(); part.stalled.erase(part.stalled.begin())) {
    part.stalled.begin()->second->actor().send(delivery_changed{});
  }
}

posted_receive* matcher::take_posted(partition& part, const match_key& message) {
  auto* found = part.posted.oldest_match(message);
  // Relaxed: it becomes true only under this partition's lock.
  if (has_any_source_.load(std::memory_order_relaxed)) {
    const auto lock = std::scoped_lock{any_source_mutex_};
    if (auto* rival = any_source_.oldest_match(message);
        rival != nullptr && (found == nullptr || rival->order < found->any_source_before)) {
      delist(*rival);
      return rival;
    }
  }
  if (found != nullptr) {
    delist(*found);
  }
  return found;
}

unexpected_message* matcher::find_unexpected(std::span<partition> parts,
                                             const match_pattern& pattern) {
  unexpected_message* best = nullptr;
  for (auto& part : parts) {
    auto* found = part.unexpected.empty() ? nullptr : part.unexpected.oldest_match(pattern);
    best = found != nullptr && (best == nullptr || found->order < best->order) ? found : best;
  }
  return best;
}

void matcher::move_message(partition& part, unexpected_message& message, location where) {
  const auto is_absent = [](location at) {
    return at == location::in_lane || at == location::at_sender;
  };
  const auto before = std::exchange(message.where, where);
  const auto name = std::pair{message.label.session, message.label.number};
  if (is_absent(where)) {
    part.absent.emplace(name, &message);
  } else if (is_absent(before)) {
    part.absent.erase(name);
  }
  part.at_senders += where == location::at_sender ? 1 : 0;
  if (before == location::at_sender) {
    --part.at_senders;
    wake_stalled(part);
  }
}

[[gnu::noinline]] void matcher::drop(unexpected_message& message) {
  auto& part = partition_of(*message.source);
  move_message(part, message, location::here);
  message.source.reset(); // The caller has a reference too.
  part.messages.give_back(message);
}

[[gnu::noinline]] matcher::follow_up matcher::pair(unexpected_message& message,
                                                   posted_receive* receive) {
  using stage = posted_receive::stage;
  if (message.state == unexpected_message::fate::open) {
    partition_of(*message.source).unexpected.remove(message);
  }
  message.state = unexpected_message::fate::taken;
  message.receive = receive;
  auto work = follow_up{receive, message.source, message.label, message.where};
  const bool fetches = message.where == location::at_sender && receive != nullptr &&
                       receive->buffer.size() >= message.label.size;
  const bool stays = fetches || message.where == location::in_lane;
  if (receive != nullptr) {
    receive->state = fetches ? stage::fetching : stays ? stage::paired : stage::ended;
    receive->message = stays ? &message : nullptr;
    receive->source = stays ? message.source : nullptr;
    receive->fetches = message.label.number;
  }
  if (!stays) {
    work.payload = std::move(message.payload);
    drop(message);
  }
  return work;
}

matcher::follow_up matcher::offer(unexpected_message& message) {
  auto& part = partition_of(*message.source);
  message.state = unexpected_message::fate::taken;
  if (auto* receive = take_posted(part, message.key); receive != nullptr || closed_) {
    return pair(message, receive);
  }
  message.state = unexpected_message::fate::open;
  message.receive = nullptr;
  part.unexpected.add(message);
  return {};
}

matcher::follow_up matcher::unpair(posted_receive& receive) {
  auto* message = std::exchange(receive.message, nullptr);
  if (message == nullptr) {
    return {};
  }
  return receive.is_for_claim ? pair(*message, nullptr) : offer(*message);
}

matcher::follow_up matcher::fail_receive(posted_receive& receive, error why) {
  receive.state = posted_receive::stage::ended;
  return {.receive = &receive, .failure = std::move(why)};
}

matcher::follow_up matcher::repost(posted_receive& receive) {
  if (receive.cancelled_for != errc::none || closed_ || receive.is_for_claim) {
    return fail_receive(receive, receive.cancelled_for != errc::none ? error{receive.cancelled_for}
                                 : closed_                           ? error{errc::closed}
                                                                     : error{});
  }
  const bool is_directed = !receive.is_from_any_source();
  const auto parts = is_directed ? std::span{partitions_}.subspan(receive.table, 1) : partitions_;
  if (auto* waiting = find_unexpected(parts, {receive.key, receive.ignore})) {
    return pair(*waiting, &receive);
  }
  if (const auto& source = receive.source;
      is_directed && source &&
      (source->is_closed() || source->session_key() != receive.key.source)) {
    return fail_receive(receive, because(source->is_closed() ? errc::closed : errc::session_reset,
                                         source->info().last_error));
  }
  enlist(receive);
  return {};
}

void matcher::give_back(posted_receive& receive) {
  const auto whole = critical_section{};
  auto work = std::vector<follow_up>{};
  auto held = locks{partitions_};
  if (receive.is_for_claim && receive.cancelled_for == errc::none && !closed_ &&
      receive.message != nullptr && receive.message->where == location::in_lane) {
    receive.state = posted_receive::stage::paired; // Its message starts over, and is still its own.
    return;
  }
  work.push_back(unpair(receive));
  work.push_back(repost(receive));
  held.unlock();
  carry_out(std::move(work));
}

[[gnu::noinline]] void matcher::carry_out(std::vector<follow_up> work) {
  for (auto& each : work) {
    carry_out(std::move(each), receive_completions::timing::after_this_call);
  }
}

[[gnu::noinline]] void matcher::carry_out(follow_up&& work, receive_completions::timing when) {
  auto* receive = work.receive;
  const auto& label = work.label;
  if (work.where == location::in_lane) {
    work.source->actor().send(delivery_changed{});
  } else if (work.where == location::at_sender) {
    auto news = message_matched{label.session, label.number};
    if (receive != nullptr && receive->buffer.size() >= label.size) {
      news.target = std::make_shared<target_buffer>(fetch_into(*receive, label));
    } else if (receive != nullptr) {
      news.outcome = complete(*receive, label, {}, when);
    }
    work.source->actor().send(news);
  } else if (receive != nullptr && work.where == location::here) {
    complete(*receive, label, {work.payload.data(), label.size}, when);
  } else if (receive != nullptr) {
    auto why = work.failure ? std::move(work.failure)
                            : error{errc::cancelled,
                                    "the claimed message was given up by its sender, or lost with "
                                    "its session"};
    partitions_[receive->shard].completions.add(*receive, {.failure = std::move(why)}, when);
  }
}

errc matcher::complete(posted_receive& receive, const message_label& label, const_bytes bytes,
                       receive_completions::timing when) {
  const auto room = label.put_at ? label.size : receive.buffer.size();
  const auto fitting = bytes.first(std::min(bytes.size(), room));
  receive.buffer.fill_from(fitting);
  auto& completions = partitions_[receive.shard].completions;
  if (label.size <= room) [[likely]] {
    completions.add_match(receive, label, when);
    return errc::none;
  }
  const auto whole = critical_section{};
  auto why = receive.allows_truncation ? error{} : truncation(label.size, room);
  completions.add(receive, {label, label.source->handle(), fitting.size(), std::move(why)}, when);
  return errc::truncated;
}

void matcher::close() {
  const auto whole = critical_section{};
  auto work = std::vector<follow_up>{};
  auto stalled = std::vector<decltype(partition::stalled)>{};
  auto held = locks{partitions_};
  closed_ = true;
  const auto fail_all = [&](posted_table<posted_receive>& table) {
    for (auto* each : table.remove_all(std::nullopt)) {
      work.push_back(fail_receive(*each, error{errc::closed}));
    }
  };
  fail_all(any_source_);
  has_any_source_ = false;
  for (auto& part : partitions_) {
    fail_all(part.posted);
    stalled.push_back(std::exchange(part.stalled, {}));
    for (const bool tagged : {false, true}) {
      while (auto* left = part.unexpected.oldest_match({{.tagged = tagged}, ~std::uint64_t{0}})) {
        work.push_back(pair(*left, nullptr));
      }
    }
  }
  held.unlock();
  carry_out(std::move(work));
}

} // namespace weft::detail
