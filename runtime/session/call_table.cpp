#include "runtime/session/call_table.hpp"

#include "base/inlining.hpp"
#include "runtime/session/link_driver.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

// A host that answers nothing for this long is taken to be waiting for more requests.
constexpr auto window_patience = std::chrono::milliseconds{20};

call_outcome outcome_of_answer(errc status, const_bytes bytes) noexcept {
  return status == errc::none           ? call_outcome::ok
         : status == errc::remote_error ? outcome_of_remote_error(load<errc>(bytes.data()))
                                        : call_outcome::rejected;
}

void stop(const std::stop_source& source) {
  const auto outside = host_section{};
  source.request_stop();
}

} // namespace

call_table::call_table(endpoint_state& endpoint, session_state& owner) noexcept
    : endpoint_{&endpoint},
      owner_{&owner},
      methods_{&endpoint.node().metrics->methods()},
      window_{max_reply_windows * endpoint.node().options.window_bytes} {}

std::size_t call_table::held_count() {
  const auto lock = std::scoped_lock{mutex_};
  return open_.size() - lasting_;
}

[[gnu::noinline]] errc call_table::check_window() {
  auto lock = std::unique_lock{mutex_};
  const auto all = open_.size();
  const auto held = all - lasting_;
  lock.unlock();
  if (all >= outbound::max_operations *
                 (owner_->protocol().has(feature::streamed_chunks) ? max_growth : 1)) {
    return errc::refused; // More than any honest peer has in flight.
  }
  if (window_.admits(held)) {
    return errc::none;
  }
  if (!window_shut_) {
    const auto widen = [this] {
      window_.widen(held_count());
      reopen_window();
    };
    window_shut_.emplace(endpoint_->loop(), widen).set(endpoint_->loop().now() + window_patience);
  }
  return errc::would_block;
}

void call_table::reopen_window() {
  if (window_shut_) {
    window_shut_.reset();
    endpoint_->actor().send(delivery_changed{});
  }
}

time_point call_table::deadline_of(std::uint64_t immediate, time_point now) const noexcept {
  const auto timeout = std::min<std::uint64_t>(immediate, duration::max().count());
  return after(now, owner_->protocol().has(feature::deadlines)
                        ? owner_->record().clock.time_left(immediate, now)
                        : duration{static_cast<duration::rep>(timeout)});
}

/// An answer that comes after the deadline is of no use to the caller, and counts as that does.
void call_table::count(const served_call& call, call_outcome outcome) noexcept {
  const auto read_clock = [this] { return endpoint_->loop().events().now(); };
  const bool is_late =
      is_answered(outcome) && call.deadline != never && read_clock() > call.deadline;
  call.timing.counters->end(call.timing, is_late ? call_outcome::timed_out : outcome, read_clock);
}

[[gnu::noinline]] void call_table::count_unserved(message_id id, call_outcome outcome) {
  // A peer's choice of ids must not use up the series.
  auto& method =
      owner_->host().handlers().find_call(id) != nullptr ? methods_->find(id) : methods_->other();
  method.by_shard[endpoint_->shard().index].served.count(outcome);
}

[[gnu::noinline]] errc call_table::refuse_late(const arrival& arrived) {
  count_unserved(arrived.header.id, call_outcome::timed_out);
  owner_->protocol().out().refuse_request(arrived.number, errc::timed_out);
  return errc::none;
}

[[WEFT_FLATTEN, gnu::noinline]] errc call_table::serve(const arrival& arrived,
                                                       const operation_header& opened,
                                                       const_bytes bytes,
                                                       const std::shared_ptr<void>& keeper) {
  if (!owner_->host().gate().admits()) [[unlikely]] {
    return errc::would_block;
  }
  const auto* handler = owner_->host().handlers().find_call(arrived.header.id);
  if (handler == nullptr) [[unlikely]] {
    count_unserved(arrived.header.id, call_outcome::rejected);
    return errc::no_handler;
  }
  auto& loop = endpoint_->loop();
  auto deadline = never;
  if (opened.immediate) {
    const auto now = loop.events().now(); // Not the turn's: this process may have been stopped.
    deadline = deadline_of(*opened.immediate, now);
    if (deadline == now && owner_->protocol().has(feature::deadlines)) [[unlikely]] {
      return refuse_late(arrived);
    }
  }
  if (const auto verdict = any_open_ ? check_window() : errc::none; verdict != errc::none) {
    return verdict;
  }
  if (!keeper && !delivery::fits_in_parcel(bytes.size())) {
    return serve_copy(arrived, opened, bytes);
  }
  const auto id = session_base_ + arrived.number;
  next_base_ = id + 1;
  const auto make_request = [&] {
    auto asked = request{};
    asked.from_.state_ =
        spare_reference_ ? std::move(spare_reference_) : endpoint_->shared_from_this();
    delivery::fill(asked.bytes_, bytes, keeper);
    asked.number_ = id;
    asked.id_ = arrived.header.id;
    if (opened.immediate) {
      asked.deadline_ = deadline;
    }
    if (!opened.metadata.empty()) [[unlikely]] {
      asked.metadata_.assign(reinterpret_cast<const char*>(opened.metadata.data()),
                             opened.metadata.size());
    }
    return asked;
  };

  WEFT_ASSERT(!endpoint_->loop().is_borrowed() && in_handler_ == no_call);
  auto& counters = methods_->find(arrived.header.id).by_shard[endpoint_->shard().index].served;
  in_handler_call_ = {counters.begin(loop.now(), [&] { return loop.events().now(); }), deadline};
  in_handler_status_ = errc::would_block;
  in_handler_.store(id, std::memory_order_relaxed); // Whoever gets the request sees this too.
  const bool handled = owner_->host().guarded({host_code::kind::call_handler, arrived.header.id},
                                              [&] { (*handler)(make_request()); });
  const auto outcome =
      !handled && in_handler_status_ != errc::none ? errc::handler_failed : in_handler_status_;
  if (outcome != errc::none && outcome != errc::would_block) [[unlikely]] {
    count(in_handler_call_, call_outcome::rejected);
  }
  if (outcome == errc::would_block || any_open_) {
    note_handler_end(id, outcome == errc::would_block);
  }
  in_handler_.store(no_call, std::memory_order_release);
  return outcome == errc::would_block ? errc::none : outcome;
}

[[gnu::noinline]] errc call_table::serve_copy(const arrival& arrived,
                                              const operation_header& opened, const_bytes bytes) {
  if (!owner_->host().memory().has_room_for(bytes.size())) {
    return errc::would_block;
  }
  const auto copy = owner_->host().memory().copy_request(bytes);
  return copy ? serve(arrived, opened, {copy.get(), bytes.size()}, copy) : out_of_memory().code();
}

[[gnu::noinline]] void call_table::note_handler_end(call_id id, bool is_open) {
  if (!is_open) {
    std::ignore = take_open(id);
    return;
  }
  const auto lock = std::scoped_lock{mutex_};
  open_[id].served = in_handler_call_;
  any_open_ = true;
}

call_table::open_calls::node_type call_table::take_open(call_id id) {
  const auto lock = std::scoped_lock{mutex_};
  auto taken = open_.extract(id);
  lasting_ -= taken && taken.mapped().lasts ? 1U : 0U;
  any_open_ = !open_.empty();
  return taken;
}

[[WEFT_FLATTEN, gnu::noinline]] void call_table::reply(request& asked, errc status,
                                                       const_bytes bytes,
                                                       std::shared_ptr<void> owner) {
  if (!asked.from_ || std::exchange(asked.answered_, true)) {
    return;
  }
  auto& state = endpoint_state::of(asked.from_);
  const auto owned = shard_owner::scope{state.loop().owner()};
  if (owned && (owner || bytes.size() <= max_small_answer_bytes)) [[likely]] {
    state.owned().calls().answer(asked.number_, status, bytes, std::move(owner));
  } else {
    reply_with_copy(state, static_cast<bool>(owned), asked.number_, status, bytes,
                    std::move(owner));
  }
}

[[gnu::noinline]] void call_table::reply_with_copy(endpoint_state& state, bool owns_shard,
                                                   call_id id, errc status, const_bytes bytes,
                                                   std::shared_ptr<void> owner) {
  if (!owner && !bytes.empty()) {
    try {
      const auto may_fail = fallible_section{};
      const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
      bytes = *copy;
      owner = copy;
    } catch (const std::bad_alloc&) {
      bytes = {};
      status = out_of_memory().code();
    }
  }
  if (owns_shard) {
    state.owned().calls().answer(id, status, bytes, std::move(owner));
    return;
  }
  state.loop().post(
      [alive = state.shared_from_this(), id, status, bytes, owner = std::move(owner)] {
        alive->owned().calls().answer(id, status, bytes, owner);
      });
}

void call_table::drop(request& asked) noexcept {
  if (!asked.from_ || endpoint_state::of(asked.from_).is_inherited()) {
    return;
  }
  if (!asked.answered_) {
    reply(asked, errc::request_dropped, {}, nullptr);
  }
  auto reference = std::move(asked.from_.state_);
  // Only inside the handler, where the session has not ended and so end_session() is yet to come.
  if (auto& table = reference->owned().calls();
      reference->loop().is_current() &&
      table.in_handler_.load(std::memory_order_relaxed) == asked.number_) {
    table.spare_reference_ = std::move(reference);
  }
}

[[gnu::noinline]] std::optional<call_table::served_call> call_table::close_open_call(
    call_id id, std::size_t reply_bytes) {
  const auto ended = take_open(id);
  if (!ended) {
    return std::nullopt;
  }
  window_.note_reply(reply_bytes);
  reopen_window();
  return ended.mapped().served;
}

void call_table::answer(call_id id, errc status, const_bytes bytes, std::shared_ptr<void> owner) {
  auto call = std::optional{in_handler_call_};
  if (id == in_handler_.load(std::memory_order_relaxed)) {
    // A drop waits for the handler's end, which tells whether an exception caused it.
    in_handler_status_ = status == errc::request_dropped ? status : errc::none;
    if (status == errc::request_dropped) {
      return;
    }
  } else if (call = close_open_call(id, bytes.size()); !call) {
    return;
  }
  const auto outcome = outcome_of_answer(status, bytes);
  owner_->host().count_answer(operation_kind::call, status == errc::none ? bytes.size() : 0);
  owner_->in_session([&] {
    auto& out = owner_->protocol().out();
    if (bytes.size() > max_small_answer_bytes) {
      out.give_large_answer(id - session_base_, {scattered{bytes}, std::move(owner)});
    } else {
      out.give_answer(id - session_base_, status, bytes.size(),
                      [bytes](std::byte* body) { copy_bytes(body, bytes); });
    }
  });
  if (auto* driver = owner_->driver()) {
    driver->sent();
  }
  count(*call, outcome);
}

call_table::open_call* call_table::find_open(const request& asked) {
  if (asked.answered_ || (in_handler_ != asked.number_ && !open_.contains(asked.number_))) {
    return nullptr;
  }
  any_open_ = true;
  return &open_[asked.number_];
}

result<endpoint> call_table::hold_open(const request& asked) {
  if (!asked.from_) {
    return fail(errc::closed);
  }
  auto& state = endpoint_state::of(asked.from_);
  auto held = state.held_handle(true); // First, so that it cannot be a later session's.
  auto& table = state.owned().calls();
  const auto lock = std::scoped_lock{table.mutex_};
  auto* open = table.find_open(asked);
  if (open == nullptr) {
    return fail(errc::cancelled, "the call has ended");
  }
  table.lasting_ += held && !std::exchange(open->lasts, true) ? 1U : 0U;
  return held;
}

std::stop_token call_table::stop_token(const request& asked) {
  if (asked.from_) {
    auto& table = endpoint_state::of(asked.from_).owned().calls();
    const auto lock = std::scoped_lock{table.mutex_};
    if (const auto* open = table.find_open(asked)) {
      return open->stop.get_token();
    }
  }
  const auto over = std::stop_source{};
  over.request_stop();
  return over.get_token();
}

void call_table::abandon(message_number number, call_outcome outcome) {
  const auto ended = take_open(session_base_ + number);
  reopen_window();
  if (!ended) {
    return;
  }
  count(ended.mapped().served, outcome);
  // The token's callbacks are the host's code.
  const auto whole = critical_section{};
  auto& gate = owner_->host().gate();
  const auto& source = ended.mapped().stop;
  gate.admits_urgent() ? stop(source) : gate.hold([source] { stop(source); });
}

void call_table::end_session() {
  window_shut_.reset();
  spare_reference_.reset();
  in_handler_ = no_call; // An exception may have left it set.
  auto lock = std::unique_lock{mutex_};
  session_base_ = next_base_;
  any_open_ = false;
  lasting_ = 0;
  const auto ended = std::exchange(open_, {});
  lock.unlock();
  for (const auto& [id, call] : ended) {
    if (call.served.timing.counters != nullptr) { // Otherwise an exception cut its handler short.
      count(call.served, call_outcome::unknown);
    }
    stop(call.stop);
  }
}

bool call_table::owes_replies() {
  return any_open_;
}

} // namespace weft::detail
