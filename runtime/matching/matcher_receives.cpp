// The host's side of the matcher: receives, probes and claims.

#include <fmt/format.h>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/matcher.hpp"

namespace weft::detail {

namespace {

receipt receipt_for_probe(const message_label& label) {
  return receipt_of(label, label.source->handle(), is_from_earlier_session(label));
}

std::uint64_t key_of(const endpoint_state* source) noexcept {
  return source != nullptr ? source->session_key() : match_key::any_source;
}

[[gnu::noinline]] failure too_many_receives(std::size_t limit) {
  return fail(
      errc::limit_reached,
      fmt::format("the domain has {} receives posted; cancel some, or raise max_receives", limit));
}

} // namespace

matcher::locks matcher::lock_for(endpoint_state*& source, bool all) {
  while (true) {
    source = source != nullptr ? &source->current() : nullptr;
    auto held =
        locks{source == nullptr || all ? partitions_ : std::span{&partition_of(*source), 1}};
    if (source == nullptr || source == &source->current()) [[likely]] {
      return held;
    }
  }
}

/// Whether one more receive may be posted, in `asking` or else from any source. It needs every
/// lock.
[[gnu::noinline]] bool matcher::share_quota_out(partition* asking) noexcept {
  auto posted = any_source_.size();
  for (const auto& part : partitions_) {
    posted += part.posted.size();
  }
  const auto limit = node_->options.max_receives;
  const auto share = posted < limit ? (limit - posted - 1) / partitions_.size() : 0;
  for (auto& part : partitions_) {
    part.receive_quota = part.posted.size() + share + (&part == asking && posted < limit ? 1 : 0);
  }
  return posted < limit;
}

posted_receive& matcher::make_receive(const receive_request& wanted, std::size_t shard) {
  auto& receive = partitions_[shard].receives.take();
  receive.key = wanted.pattern.key;
  receive.ignore = wanted.pattern.ignore;
  receive.buffer = wanted.buffer;
  if (wanted.done != nullptr) {
    std::construct_at(&receive.done, std::move(*wanted.done)); // It is empty.
  }
  if (wanted.report->side) {
    receive.report = std::move(*wanted.report);
  }
  if (*wanted.owner) {
    receive.keep = *wanted.owner;
  }
  receive.shard = receive.table = shard;
  receive.context = wanted.options->context;
  receive.allows_truncation = wanted.options->allow_truncation;
  receive.wakes_caller = wanted.wakes_caller;
  receive.is_for_claim = false;
  receive.message = nullptr;
  receive.cancelled_for = errc::none;
  receive.recalled.store(false, std::memory_order_relaxed);
  if (wanted.options->timeout || wanted.options->stop.token().stop_possible()) [[unlikely]] {
    watch_limits(receive, *wanted.options);
  }
  return receive;
}

[[gnu::noinline]] void matcher::watch_limits(posted_receive& receive,
                                             const operation_options& options) {
  const auto whole = critical_section{};
  auto& loop = *node_->shards[receive.shard].loop;
  receive.limits = std::make_shared<receive_limits>();
  receive.limits->receive = &receive;
  // All of these run on the receive's shard, where it also completes and lets go of its limits.
  const auto limits = std::weak_ptr{receive.limits};
  const auto end = [self = shared_from_this(), limits](errc why) {
    if (const auto alive = limits.lock()) {
      self->cancel(*alive->receive, why);
    }
  };
  receive.limits->on_stop.emplace(options.stop.token(),
                                  [&loop, end] { loop.post([end] { end(errc::cancelled); }); });
  if (!options.timeout) {
    return;
  }
  const auto set_timer = [&loop, limits, end, at = after(loop.events().now(), *options.timeout)] {
    if (const auto alive = limits.lock()) {
      alive->deadline.emplace(loop, [end] { end(errc::timed_out); }).set(at);
    }
  };
  loop.is_current() ? set_timer() : static_cast<void>(loop.post(set_timer));
}

result<> matcher::add_receive(const receive_request& wanted, endpoint_state* source) {
  if (!renew_memory_reserve()) {
    return failure{out_of_memory()};
  }
  for (auto all = source == nullptr;; all = true) {
    auto held = lock_for(source, all);
    auto* part = source != nullptr ? &partition_of(*source) : nullptr;
    const bool has_quota = all ? share_quota_out(part) : part->posted.size() < part->receive_quota;
    if (!has_quota && !all) [[unlikely]] {
      continue;
    }
    // Read under the lock, so that end_source() comes either before or after.
    auto pattern = wanted.pattern;
    pattern.key.source = key_of(source);
    const auto find = [&] {
      return find_unexpected(part != nullptr ? std::span{part, 1} : partitions_,
                             match_pattern{pattern});
    };
    auto* waiting = part != nullptr && part->unexpected.empty() ? nullptr : persistently(find);
    if (closed_ || (waiting == nullptr && source != nullptr && source->is_closed())) {
      return fail(errc::closed);
    }
    if (!has_quota) {
      return too_many_receives(node_->options.max_receives);
    }
    auto& receive =
        make_receive(wanted, (source != nullptr ? source->shard() : node_->callers_shard()).index);
    const auto whole = critical_section{};
    receive.key = pattern.key;
    receive.any_source_before = any_source_added_;
    receive.order = part != nullptr ? part->receives_added++ : any_source_added_++;
    if (waiting == nullptr) {
      enlist(receive);
    } else {
      auto work = pair(*waiting, &receive);
      held.unlock();
      carry_out(std::move(work), receive_completions::timing::after_this_call);
    }
    return {};
  }
}

std::optional<receipt> matcher::probe(match_pattern pattern, endpoint_state* source) {
  const auto whole = critical_section{};
  const auto held = lock_for(source, false);
  pattern.key.source = key_of(source);
  const auto* waiting = find_unexpected(held.partitions(), pattern);
  return waiting != nullptr ? std::optional{receipt_for_probe(waiting->label)} : std::nullopt;
}

unexpected_message* matcher::claim(match_pattern pattern, endpoint_state* source, receipt& seen) {
  const auto whole = critical_section{};
  const auto held = lock_for(source, false);
  pattern.key.source = key_of(source);
  auto* waiting = find_unexpected(held.partitions(), pattern);
  if (waiting != nullptr) {
    partition_of(*waiting->source).unexpected.remove(*waiting);
    waiting->state = unexpected_message::fate::claimed;
    seen = receipt_for_probe(waiting->label);
  }
  return waiting;
}

result<> matcher::receive_claimed(const receive_request& wanted, unexpected_message& claimed) {
  auto held = locks{{&partition_of(*claimed.source), 1}};
  if (closed_) {
    return fail(errc::closed);
  }
  auto& receive = make_receive(wanted, claimed.source->shard().index);
  const auto whole = critical_section{};
  receive.key = claimed.key;
  receive.is_for_claim = true;
  auto work = pair(claimed, &receive);
  held.unlock();
  carry_out(std::move(work), receive_completions::timing::after_this_call);
  return {};
}

void matcher::discard(unexpected_message& claimed) {
  const auto whole = critical_section{};
  auto held = locks{{&partition_of(*claimed.source), 1}};
  auto work = pair(claimed, nullptr);
  held.unlock();
  carry_out(std::move(work), receive_completions::timing::after_this_call);
}

bool matcher::cancel_unmatched(std::uint64_t context) {
  const auto whole = critical_section{};
  const auto is_named = [context](const posted_receive& each) { return each.context == context; };
  auto held = locks{partitions_};
  auto* found = any_source_.find_if(is_named);
  for (auto part = partitions_.begin(); found == nullptr && part != partitions_.end(); ++part) {
    found = part->posted.find_if(is_named);
  }
  if (found == nullptr) {
    return false;
  }
  delist(*found);
  auto work = fail_receive(*found, error{errc::cancelled});
  held.unlock();
  carry_out(std::move(work), receive_completions::timing::after_this_call);
  return true;
}

void matcher::cancel(posted_receive& receive, errc why) {
  auto work = std::vector<follow_up>{};
  auto held = locks{partitions_};
  if (receive.state == posted_receive::stage::ended || receive.cancelled_for != errc::none) {
    return;
  }
  receive.cancelled_for = why;
  if (receive.state == posted_receive::stage::fetching) {
    // The source's shard lets go of the buffer, and that gives the receive back.
    receive.recalled = true;
    const auto source = receive.source;
    const auto news = receive_cancelled{source->session_key(), receive.fetches};
    held.unlock();
    return source->actor().send(news);
  }
  if (receive.state == posted_receive::stage::posted) {
    delist(receive);
  }
  work.push_back(unpair(receive));
  work.push_back(fail_receive(receive, error{why}));
  held.unlock();
  carry_out(std::move(work));
}

} // namespace weft::detail
