// A pool's calls: their tries, and what is made of each try's end.

#include <algorithm>
#include <utility>

#include "services/owned_bytes.hpp"
#include "services/pool_state.hpp"

namespace weft::detail {

/// One thread at a time has it: the one that starts it, and then the shard of each try.
struct pool_call {
  /// For its next step.
  [[nodiscard]] operation_options remaining_options() const {
    return {.timeout = deadline - pool_clock::now(),
            .stop = stop,
            .fail_fast = fails_fast,
            .metadata = metadata,
            .method_name = name};
  }

  message_id id{};
  buffer<const std::byte> request;
  weft::metadata metadata;
  const char* name = nullptr;
  pool_clock::time_point deadline;
  std::stop_token stop;
  bool fails_fast = false;
  bool is_idempotent = false;
  callback<parcel> done;

  std::shared_ptr<pool_member> member{}; ///< Of the try under way, or else of the last.
  std::list<movable_try>::iterator movable{};
  std::optional<std::stop_callback<std::function<void()>>> on_stop{};
  std::size_t unknown_outcomes = 0;
  bool is_counted = false; ///< An endpoint has had it, and so have the metrics.
};

namespace {

constexpr std::size_t failures_to_eject = 3;
constexpr auto first_ejection = duration{std::chrono::seconds{1}};
constexpr auto longest_ejection = duration{std::chrono::seconds{30}};
// So that a deadline can be added to the clock's reading.
constexpr auto longest_pool_timeout = duration{std::chrono::years{50}};

void note_try_end(pool_member& member, const error& why, pool_clock::time_point now) {
  // One that fails at once has the fewest calls under way, and so would be given most.
  const bool is_servers_fault = why.cause() == errc::timed_out || why.cause() == errc::no_handler ||
                                why.cause() == errc::handler_failed;
  if (!why || (why.code() == errc::remote_error && !is_servers_fault)) {
    member.failures_in_a_row = 0;
    member.next_ejection = {};
  } else if (is_servers_fault && ++member.failures_in_a_row >= failures_to_eject &&
             !member.ejected_until) {
    member.next_ejection = std::clamp(2 * member.next_ejection, first_ejection, longest_ejection);
    member.ejected_until = now + member.next_ejection;
  }
}

} // namespace

std::optional<result<parcel>> pool_state::call(message_id id,
                                               const buffer<const std::byte>& request,
                                               idempotence repeats, callback<parcel> done,
                                               const operation_options& options) {
  const auto timeout = std::min(options.timeout.value_or(options_.timeout), longest_pool_timeout);
  const auto made = std::make_shared<pool_call>();
  made->id = id;
  made->request = request.bytes.size() < large_message_bytes ? owned(request) : request;
  made->metadata = metadata{options.metadata};
  made->name = options.method_name;
  made->deadline = pool_clock::now() + timeout;
  made->stop = options.stop.token();
  made->fails_fast = options.fail_fast;
  made->is_idempotent = repeats == idempotence::idempotent;
  made->done = std::move(done);
  if (const auto lock = std::scoped_lock{mutex_}; calls_under_way_ < options_.max_calls) {
    ++calls_under_way_;
    budget_.note_call();
  } else {
    return tl::unexpected{error{errc::would_block, "the pool has its max_calls under way"}};
  }
  const auto started = try_call(made);
  return started ? std::nullopt
                 : std::optional<result<parcel>>{
                       tl::unexpected{end_in_failure(*made, started.error())}};
}

result<> pool_state::try_call(const std::shared_ptr<pool_call>& call) {
  for (auto lock = std::unique_lock{mutex_};;) {
    const auto member = choose(call->member.get());
    if (!member) {
      const auto resume = [self = shared_from_this(), call](const result<>& woken) {
        woken ? self->try_again(call)
              : call->done(tl::unexpected{self->end_in_failure(*call, woken.error())});
      };
      return await_member(resume, call->remaining_options());
    }
    call->member = member;
    call->is_counted = true;
    ++member->calls_under_way;
    ++member->calls;
    if (call->is_idempotent) {
      call->movable = member->movable.emplace(member->movable.end());
    }
    lock.unlock();
    auto sent = send_try(call);
    if (sent) {
      return sent;
    }
    lock.lock();
    release_member(*call);
    // Nothing was sent, so going on to the next member is no retry.
    const auto code = sent.error().code();
    member->has_refused = code == errc::not_sent || code == errc::peer_closed ||
                          code == errc::peer_shutdown || code == errc::would_block;
    if (!member->has_refused) {
      return sent;
    }
  }
}

result<> pool_state::send_try(const std::shared_ptr<pool_call>& call) {
  auto options = call->remaining_options();
  options.fail_fast = true;
  if (call->is_idempotent) {
    const auto& stop = call->movable->stop;
    options.stop = stop.get_token();
    if (call->stop.stop_possible()) {
      call->on_stop.emplace(call->stop, [stop] { stop.request_stop(); });
    }
  }
  return call->member->peer.call(call->id, call->request, options)
      .enqueue([self = shared_from_this(), call](result<parcel> reply) {
        self->on_try_end(call, std::move(reply));
      });
}

bool pool_state::release_member(pool_call& call) {
  --call.member->calls_under_way;
  if (!call.is_idempotent) {
    return false;
  }
  const bool was_moved = call.movable->is_moved;
  call.member->movable.erase(call.movable);
  return was_moved;
}

void pool_state::on_try_end(const std::shared_ptr<pool_call>& call, result<parcel> reply) {
  const auto why = reply ? error{} : reply.error();
  const auto now = reply ? pool_clock::time_point{} : pool_clock::now();
  auto lock = std::unique_lock{mutex_};
  const bool was_moved = release_member(*call);
  note_try_end(*call->member, why, now);
  if (reply) {
    --calls_under_way_;
    lock.unlock();
    return call->done(std::move(reply));
  }
  call->unknown_outcomes += why.code() == errc::outcome_unknown ? 1U : 0U;
  const bool is_safe = why.code() == errc::not_sent ||
                       (why.code() == errc::outcome_unknown && call->is_idempotent &&
                        (was_moved || call->unknown_outcomes <= options_.max_repeats));
  const bool goes_on = is_safe && now < call->deadline && !call->stop.stop_requested() &&
                       (was_moved || budget_.try_spend(now));
  lock.unlock();
  goes_on ? try_again(call) : call->done(tl::unexpected{end_in_failure(*call, why)});
}

void pool_state::try_again(const std::shared_ptr<pool_call>& call) {
  if (const auto started = try_call(call); !started) {
    call->done(tl::unexpected{end_in_failure(*call, started.error())});
  }
}

error pool_state::end_in_failure(const pool_call& call, const error& why) {
  const auto lock = std::scoped_lock{mutex_};
  --calls_under_way_;
  if (!call.is_counted && why.cause() != errc::cancelled) {
    home_.count_unsent_call(call.id, call.name);
  }
  return call.unknown_outcomes != 0 && why.code() == errc::not_sent
             ? error{errc::outcome_unknown,
                     "an earlier try may have been run, and then " + why.message(), why.cause()}
             : why;
}

std::optional<result<endpoint>> pool_state::pick(const callback<endpoint>& done,
                                                 operation_options options) {
  const auto lock = std::scoped_lock{mutex_};
  if (const auto member = choose(nullptr)) {
    return member->peer;
  }
  options.timeout = std::min(options.timeout.value_or(options_.timeout), longest_pool_timeout);
  const auto deadline = pool_clock::now() + *options.timeout;
  const auto resume = [self = shared_from_this(), done, options, deadline](const result<>& woken) {
    auto rest = options;
    rest.timeout = deadline - pool_clock::now();
    if (auto picked = woken ? self->pick(done, rest) : tl::unexpected{woken.error()}) {
      done(std::move(*picked));
    }
  };
  const auto waiting = await_member(resume, options);
  return waiting ? std::nullopt : std::optional<result<endpoint>>{tl::unexpected{waiting.error()}};
}

} // namespace weft::detail
