#include "actors/operations/matcher.hpp"

#include <fmt/core.h>

#include "actors/endpoint/endpoint_state.hpp"
#include "base/exhaustion.hpp"

namespace weft::detail {
namespace {

/// Reports a receive on its home shard.
void finish_receive(const receive_ptr& receive, result<receipt> outcome, full_entry entry,
                    bool may_run_here, std::uint64_t session = 0) {
  auto finish = [receive, session, outcome = std::move(outcome),
                 entry = std::move(entry)]() mutable {
    receive->completed = true;
    receive->deadline.reset();
    auto op = std::move(receive->op);
    // Only now, since the source's reset may have come after the match.
    if (outcome && endpoint_state::of(outcome->source).current().session_key() != session) {
      outcome->from_earlier_session = true;
      entry.flags |= entry_flag::earlier_session;
    }
    if (op.report.side) {
      entry.flags |= op.report.flags;
      entry.failure = outcome ? error{} : outcome.error();
      op.report.side->finish(op.report, std::move(entry));
    }
    if (auto* done = std::get_if<callback<receipt>>(&op.done)) {
      call_host(*receive->home->counters, [&] { (*done)(std::move(outcome)); });
    }
  };
  auto& queued = *receive->home->receives_queued;
  if (may_run_here && receive->home->loop->is_current() && queued == 0) {
    finish();
    return;
  }
  ++queued;
  receive->home->loop->post([&queued, finish = std::move(finish)]() mutable {
    --queued;
    finish();
  });
}

void fail_receive(const receive_ptr& receive, const error& why) {
  finish_receive(receive, failure{why}, {}, false);
}

} // namespace

match_key message_label::key() const noexcept {
  return {session, tagged, tag};
}

receipt message_label::as_receipt() const {
  return {source->handle(),
          size,
          tag,
          data,
          put_at.has_value(),
          session != source->current().session_key()};
}

errc matcher::complete(const receive_ptr& receive, const message_label& label, const_bytes bytes,
                       bool may_run_here) {
  const auto whole = critical_section{};
  const auto room = label.put_at ? label.size : receive->buffer.size();
  const auto fitting = bytes.first(std::min(bytes.size(), room));
  copy_bytes(receive->buffer.data(), fitting);

  auto outcome = result<receipt>{label.as_receipt()};
  auto entry = full_entry{};
  entry.flags =
      (label.data ? entry_flag::remote_data : 0) | (label.put_at ? entry_flag::remote_put : 0);
  entry.length = label.size <= room ? label.size : fitting.size();
  entry.buffer = label.put_at.value_or(receive->buffer.data());
  entry.data = label.data.value_or(0);
  entry.tag = label.tag;
  entry.source = receive->op.report.side ? outcome->source : endpoint{};
  if (label.size > room) {
    entry.overflow = label.size - room;
    outcome =
        fail(errc::truncated,
             fmt::format("a message of {} bytes does not fit a receive of {}", label.size, room));
  }
  finish_receive(receive, std::move(outcome), std::move(entry), may_run_here, label.session);
  return label.size > room ? errc::truncated : errc::none;
}

result<> matcher::post(const receive_ptr& receive, endpoint_state* source,
                       const operation_options& options) {
  if (!renew_memory_reserve()) {
    return failure{out_of_memory()};
  }
  const auto whole = critical_section{};
  auto lock = std::unique_lock{mutex_};
  // Looked at under the lock, so that rename() and end_source() come either before or after.
  auto* current = source != nullptr ? &source->current() : nullptr;
  receive->pattern.key.source = current != nullptr ? current->session_key() : match_key::any_source;
  if (closed_ || (current != nullptr && current->is_closed() &&
                  unexpected_.peek(receive->pattern) == nullptr)) {
    return fail(errc::closed);
  }
  if (posted_.size() >= max_receives_) {
    return fail(errc::limit_reached,
                fmt::format("the domain has {} receives posted; cancel some, or raise max_receives",
                            posted_.size()));
  }
  receive->number = ++posts_;
  watch_limits(receive, options);
  match_or_wait(lock, receive);
  return {};
}

void matcher::watch_limits(const receive_ptr& receive, const operation_options& options) {
  if (!options.timeout && !options.stop.token().stop_possible()) {
    return;
  }
  auto& loop = *receive->home->loop;
  const auto end = [self = shared_from_this(), weak = std::weak_ptr{receive}](errc why) {
    if (const auto alive = weak.lock()) {
      self->cancel(alive, why);
    }
  };
  receive->op.limits = std::make_unique<operation_limits>();
  receive->op.limits->on_stop.emplace(options.stop.token(),
                                      [&loop, end] { loop.post([end] { end(errc::cancelled); }); });
  if (options.timeout) {
    loop.post([&loop, receive, end, at = after(loop.events().now(), *options.timeout)] {
      if (!receive->completed) {
        receive->deadline.emplace(loop, [end] { end(errc::timed_out); }).set(at);
      }
    });
  }
}

void matcher::match_or_wait(std::unique_lock<std::mutex>& lock, const receive_ptr& receive) {
  if (const auto waiting = unexpected_.take_match(receive->pattern)) {
    lock.unlock();
    complete(receive, waiting->label, {waiting->bytes.get(), waiting->label.size}, false);
    return;
  }
  enlist(receive);
  for (const auto& [source, label] : stalled_) {
    if (receive->pattern.accepts(label.key())) {
      label.source->announce(delivery_changed{});
    }
  }
}

void matcher::enlist(const receive_ptr& receive) {
  posted_.add(receive->number, receive->pattern, receive);
  by_source_.emplace(receive->pattern.key.source, receive->number);
}

receive_ptr matcher::delist(std::optional<receive_ptr> removed) {
  if (removed) {
    by_source_.erase({(*removed)->pattern.key.source, (*removed)->number});
  }
  return std::move(removed).value_or(nullptr);
}

std::optional<receipt> matcher::probe(match_pattern pattern, endpoint_state* source) {
  const auto lock = std::scoped_lock{mutex_};
  pattern.key.source = source != nullptr ? source->current().session_key() : match_key::any_source;
  if (const auto* waiting = unexpected_.peek(pattern)) {
    return waiting->label.as_receipt();
  }
  for (const auto& [serial, label] : stalled_) {
    if (!label.put_at && pattern.accepts(label.key())) {
      return label.as_receipt();
    }
  }
  return std::nullopt;
}

receive_ptr matcher::take(const message_label& label) {
  const auto whole = critical_section{};
  const auto lock = std::scoped_lock{mutex_};
  auto receive = delist(posted_.take_match(label.key()));
  if (receive) {
    receive->lander = label.source;
    stalled_.erase(label.session);
  } else {
    stalled_.insert_or_assign(label.session, label);
  }
  return receive;
}

void matcher::keep(message_label label, std::shared_ptr<const std::byte> bytes) {
  const auto whole = critical_section{};
  auto lock = std::unique_lock{mutex_};
  const auto key = label.key();
  stalled_.erase(key.source);
  if (const auto receive = delist(posted_.take_match(key))) {
    lock.unlock();
    complete(receive, label, {bytes.get(), label.size});
  } else {
    unexpected_.add(key, {std::move(label), std::move(bytes)});
  }
}

void matcher::give_back(const receive_ptr& receive) {
  const auto whole = critical_section{};
  auto lock = std::unique_lock{mutex_};
  receive->lander.reset();
  if (receive->ending || closed_) {
    fail_receive(receive, receive->ending ? receive->ending : error{errc::closed});
  } else {
    match_or_wait(lock, receive);
  }
}

void matcher::cancel(const receive_ptr& receive, errc why) {
  const auto lock = std::scoped_lock{mutex_};
  if (delist(posted_.remove(receive->number))) {
    fail_receive(receive, error{why});
  } else if (const auto lander = receive->lander.lock(); lander && !receive->ending) {
    receive->ending = error{why};
    receive->recalled = true;
    lander->loop().post([lander] { lander->take_back(); });
  }
}

std::vector<receive_ptr> matcher::remove_those_of(std::uint64_t source) {
  auto removed = std::vector<receive_ptr>{};
  for (auto next = by_source_.lower_bound({source, 0});
       next != by_source_.end() && next->first == source;) {
    removed.push_back(delist(posted_.remove((next++)->second)));
  }
  return removed;
}

void matcher::rename(std::uint64_t source, endpoint_state& heir) {
  auto lock = std::unique_lock{mutex_};
  for (const auto& receive : remove_those_of(source)) {
    receive->pattern.key.source = heir.current().session_key();
    match_or_wait(lock, receive);
    if (!lock.owns_lock()) {
      lock.lock();
    }
  }
}

void matcher::end_source(std::uint64_t source, const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  stalled_.erase(source);
  for (const auto& receive : remove_those_of(source)) {
    fail_receive(receive, why);
  }
}

void matcher::forget_stalled(std::uint64_t source) {
  const auto lock = std::scoped_lock{mutex_};
  stalled_.erase(source);
}

void matcher::close() {
  auto lock = std::unique_lock{mutex_};
  closed_ = true;
  while (!by_source_.empty()) {
    fail_receive(delist(posted_.remove(by_source_.begin()->second)), error{errc::closed});
  }
  const auto dropped = std::pair{std::exchange(unexpected_, {}), std::exchange(stalled_, {})};
  lock.unlock();
}

} // namespace weft::detail
