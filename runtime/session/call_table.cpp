#include "runtime/session/call_table.hpp"

#include "base/inlining.hpp"
#include "runtime/session/link_driver.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

// A host that answers nothing for this long is taken to be waiting for more requests.
constexpr auto window_patience = std::chrono::milliseconds{20};

} // namespace

call_table::call_table(endpoint_state& endpoint, session_state& owner) noexcept
    : endpoint_{&endpoint},
      owner_{&owner},
      window_{max_reply_windows * endpoint.node().options.window_bytes} {}

std::size_t call_table::open_count() {
  const auto lock = std::scoped_lock{mutex_};
  return open_.size();
}

[[gnu::noinline]] errc call_table::check_window() {
  const auto held = open_count();
  if (held >= outbound::max_operations *
                  (owner_->protocol().has(feature::streamed_chunks) ? max_growth : 1)) {
    return errc::refused; // More than any honest peer has in flight.
  }
  if (window_.admits(held)) {
    return errc::none;
  }
  if (!window_shut_) {
    const auto widen = [this] {
      window_.widen(open_count());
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

[[WEFT_FLATTEN, gnu::noinline]] errc call_table::serve(const arrival& arrived,
                                                       std::optional<std::uint64_t> timeout_ns,
                                                       const_bytes bytes,
                                                       const std::shared_ptr<void>& keeper) {
  if (!owner_->host().gate().admits()) [[unlikely]] {
    return errc::would_block;
  }
  const auto* handler = owner_->host().handlers().find_call(arrived.header.id);
  if (handler == nullptr) [[unlikely]] {
    return errc::no_handler;
  }
  if (const auto verdict = any_open_ ? check_window() : errc::none; verdict != errc::none) {
    return verdict;
  }
  if (!keeper && !delivery::fits_in_parcel(bytes.size())) {
    return serve_copy(arrived, timeout_ns, bytes);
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
    if (timeout_ns) {
      const auto limit = std::min<std::uint64_t>(*timeout_ns, duration::max().count());
      asked.deadline_ = after(endpoint_->loop().now(), duration{static_cast<duration::rep>(limit)});
    }
    return asked;
  };

  WEFT_ASSERT(!endpoint_->loop().is_borrowed() && in_handler_ == no_call);
  in_handler_status_ = errc::would_block;
  in_handler_.store(id, std::memory_order_relaxed); // Whoever gets the request sees this too.
  const bool handled = owner_->host().guarded([&] { (*handler)(make_request()); });
  const auto outcome =
      !handled && in_handler_status_ != errc::none ? errc::handler_failed : in_handler_status_;
  if (outcome == errc::would_block || any_open_) {
    note_handler_end(id, outcome == errc::would_block);
  }
  in_handler_.store(no_call, std::memory_order_release);
  return outcome == errc::would_block ? errc::none : outcome;
}

[[gnu::noinline]] errc call_table::serve_copy(const arrival& arrived,
                                              std::optional<std::uint64_t> timeout_ns,
                                              const_bytes bytes) {
  if (!owner_->host().memory().has_room_for(bytes.size())) {
    return errc::would_block;
  }
  const auto copy = owner_->host().memory().copy_request(bytes);
  return copy ? serve(arrived, timeout_ns, {copy.get(), bytes.size()}, copy)
              : out_of_memory().code();
}

[[gnu::noinline]] void call_table::note_handler_end(call_id id, bool is_open) {
  const auto lock = std::scoped_lock{mutex_};
  if (is_open) {
    open_.try_emplace(id);
  } else {
    open_.erase(id);
  }
  any_open_ = !open_.empty();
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

[[gnu::noinline]] bool call_table::close_open_call(call_id id, std::size_t reply_bytes) {
  auto lock = std::unique_lock{mutex_};
  if (open_.erase(id) == 0) {
    return false;
  }
  any_open_ = !open_.empty();
  lock.unlock();
  window_.note_reply(reply_bytes);
  reopen_window();
  return true;
}

void call_table::answer(call_id id, errc status, const_bytes bytes, std::shared_ptr<void> owner) {
  if (id == in_handler_.load(std::memory_order_relaxed)) {
    // A drop waits for the handler's end, which tells whether an exception caused it.
    in_handler_status_ = status == errc::request_dropped ? status : errc::none;
    if (status == errc::request_dropped) {
      return;
    }
  } else if (!close_open_call(id, bytes.size())) {
    return;
  }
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
}

std::stop_token call_table::stop_token(const request& asked) {
  if (asked.from_) {
    auto& table = endpoint_state::of(asked.from_).owned().calls();
    const auto lock = std::scoped_lock{table.mutex_};
    if (!asked.answered_ &&
        (table.in_handler_ == asked.number_ || table.open_.contains(asked.number_))) {
      table.any_open_ = true;
      return table.open_[asked.number_].get_token();
    }
  }
  const auto over = std::stop_source{};
  over.request_stop();
  return over.get_token();
}

void call_table::abandon(message_number number) {
  auto lock = std::unique_lock{mutex_};
  auto ended = std::map<call_id, std::stop_source>{};
  ended.insert(open_.extract(session_base_ + number));
  any_open_ = !open_.empty();
  lock.unlock();
  reopen_window();
  // The token's callbacks are the host's code.
  const auto whole = critical_section{};
  auto& gate = owner_->host().gate();
  ended.empty() || gate.admits_urgent() ? stop(ended) : gate.hold([ended] { stop(ended); });
}

void call_table::end_session() {
  window_shut_.reset();
  spare_reference_.reset();
  in_handler_ = no_call; // An exception may have left it set.
  auto lock = std::unique_lock{mutex_};
  session_base_ = next_base_;
  any_open_ = false;
  auto ended = std::exchange(open_, {});
  lock.unlock();
  stop(ended);
}

void call_table::stop(const std::map<call_id, std::stop_source>& ended) {
  const auto outside = host_section{};
  for (const auto& [id, source] : ended) {
    source.request_stop();
  }
}

bool call_table::owes_replies() {
  return any_open_;
}

} // namespace weft::detail
