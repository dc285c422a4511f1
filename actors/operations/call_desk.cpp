#include "actors/operations/call_desk.hpp"

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/endpoint/link_driver.hpp"

namespace weft {
namespace detail {
namespace {

// A host that answers nothing for this long is taken to be waiting for more requests.
constexpr auto window_patience = std::chrono::milliseconds{20};

} // namespace

call_desk::call_desk(endpoint_state& owner) noexcept
    : owner_{&owner}, window_{max_reply_windows * owner.node().options.window_bytes} {}

std::size_t call_desk::open_count() {
  const auto lock = std::scoped_lock{mutex_};
  return open_.size();
}

[[gnu::noinline]] errc call_desk::check_window() {
  const auto held = open_count();
  if (held >= outbound::max_operations) {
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
    window_shut_.emplace(owner_->loop(), widen).set(owner_->loop().now() + window_patience);
  }
  return errc::would_block;
}

void call_desk::reopen_window() {
  if (window_shut_) {
    window_shut_.reset();
    owner_->announce(delivery_changed{});
  }
}

errc call_desk::serve(const arrival& arrived, std::optional<std::uint64_t> timeout_ns,
                      const_bytes bytes, const std::shared_ptr<void>& keeper) {
  const auto* handler = owner_->home().handlers(owner_->shard()).find_call(arrived.header.id);
  if (handler == nullptr) [[unlikely]] {
    return errc::no_handler;
  }
  if (const auto verdict = any_open_ ? check_window() : errc::none; verdict != errc::none) {
    return verdict;
  }
  if (!keeper && !delivery::fits_in_parcel(bytes.size())) {
    if (!owner_->host().has_room_for_request(bytes.size())) {
      return errc::would_block;
    }
    const auto copy = owner_->host().copy_request(bytes);
    return copy ? serve(arrived, timeout_ns, {copy.get(), bytes.size()}, copy)
                : out_of_memory().code();
  }
  const auto id = session_base_ + arrived.number;
  next_base_ = id + 1;
  const auto make_request = [&] {
    auto asked = request{};
    asked.from_.state_ =
        spare_reference_ ? std::move(spare_reference_) : owner_->shared_from_this();
    delivery::fill(asked.bytes_, bytes, keeper);
    asked.number_ = id;
    asked.id_ = arrived.header.id;
    if (timeout_ns) {
      const auto limit = std::min<std::uint64_t>(*timeout_ns, duration::max().count());
      asked.deadline_ = after(owner_->loop().now(), duration{static_cast<duration::rep>(limit)});
    }
    return asked;
  };

  in_handler_status_ = errc::would_block;
  in_handler_.store(id, std::memory_order_relaxed); // Whoever gets the request sees this too.
  const bool handled = owner_->host().guarded([&] { (*handler)(make_request()); });
  const auto outcome =
      !handled && in_handler_status_ != errc::none ? errc::handler_failed : in_handler_status_;
  if (outcome == errc::would_block || any_open_) {
    const auto lock = std::scoped_lock{mutex_};
    if (outcome == errc::would_block) {
      open_.try_emplace(id);
    } else {
      open_.erase(id);
    }
    any_open_ = !open_.empty();
  }
  in_handler_.store(no_call, std::memory_order_release);
  return outcome == errc::would_block ? errc::none : outcome;
}

void call_desk::reply(request& asked, errc status, const_bytes bytes, std::shared_ptr<void> owner) {
  if (!asked.from_ || std::exchange(asked.answered_, true)) {
    return;
  }
  auto& state = endpoint_state::of(asked.from_);
  const bool here = state.loop().is_current();
  if (!owner && !bytes.empty() && (!here || bytes.size() > max_small_answer_bytes)) {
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
  if (here) {
    state.calls().answer(asked.number_, status, bytes, std::move(owner));
    return;
  }
  state.loop().post(
      [alive = state.shared_from_this(), id = asked.number_, status, bytes,
       owner = std::move(owner)] { alive->calls().answer(id, status, bytes, owner); });
}

void call_desk::drop(request& asked) noexcept {
  if (!asked.from_ || endpoint_state::of(asked.from_).is_inherited()) {
    return;
  }
  reply(asked, errc::request_dropped, {}, nullptr);
  auto reference = std::move(asked.from_.state_);
  // Only inside the handler, where the session has not ended and so end_session() is yet to come.
  if (auto& desk = reference->calls();
      reference->loop().is_current() &&
      desk.in_handler_.load(std::memory_order_relaxed) == asked.number_) {
    desk.spare_reference_ = std::move(reference);
  }
}

void call_desk::answer(call_id id, errc status, const_bytes bytes, std::shared_ptr<void> owner) {
  if (id == in_handler_.load(std::memory_order_relaxed)) {
    // A drop waits for the handler's end, which tells whether an exception caused it.
    in_handler_status_ = status == errc::request_dropped ? status : errc::none;
    if (status == errc::request_dropped) {
      return;
    }
  } else {
    auto lock = std::unique_lock{mutex_};
    if (open_.erase(id) == 0) {
      return;
    }
    any_open_ = !open_.empty();
    lock.unlock();
    window_.note_reply(bytes.size());
    reopen_window();
  }
  owner_->host().count_answer(operation_kind::call, status == errc::none ? bytes.size() : 0);
  owner_->in_session([&] {
    auto& out = owner_->conversation().out();
    if (bytes.size() > max_small_answer_bytes) {
      out.offer_answer(id - session_base_, {scattered{bytes}, std::move(owner)});
    } else {
      out.give_answer(id - session_base_, status, bytes.size(),
                      [bytes](std::byte* body) { copy_bytes(body, bytes); });
    }
  });
  if (auto* driver = owner_->driver()) {
    driver->sent();
  }
}

std::stop_token call_desk::stop_token(const request& asked) {
  if (asked.from_) {
    auto& desk = endpoint_state::of(asked.from_).calls();
    const auto lock = std::scoped_lock{desk.mutex_};
    if (!asked.answered_ &&
        (desk.in_handler_ == asked.number_ || desk.open_.contains(asked.number_))) {
      desk.any_open_ = true;
      return desk.open_[asked.number_].get_token();
    }
  }
  const auto over = std::stop_source{};
  over.request_stop();
  return over.get_token();
}

void call_desk::abandon(message_number number) {
  auto lock = std::unique_lock{mutex_};
  auto ended = std::map<call_id, std::stop_source>{};
  ended.insert(open_.extract(session_base_ + number));
  any_open_ = !open_.empty();
  lock.unlock();
  reopen_window();
  stop(ended);
}

void call_desk::end_session() {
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

void call_desk::stop(const std::map<call_id, std::stop_source>& ended) {
  const auto outside = host_section{};
  for (const auto& [id, source] : ended) {
    source.request_stop();
  }
}

bool call_desk::owes_replies() {
  return any_open_;
}

} // namespace detail

request& request::operator=(request&& other) noexcept {
  if (this != &other) {
    detail::call_desk::drop(*this);
    from_ = std::move(other.from_);
    bytes_ = std::move(other.bytes_);
    deadline_ = other.deadline_;
    number_ = other.number_;
    id_ = other.id_;
    answered_ = other.answered_;
  }
  return *this;
}

request::~request() {
  detail::call_desk::drop(*this);
}

std::stop_token request::stop_token() const {
  return detail::call_desk::stop_token(*this);
}

void request::reply(std::span<const std::byte> bytes) {
  detail::call_desk::reply(*this, errc::none, bytes, nullptr);
}

void request::reply(std::span<const std::byte> bytes, std::shared_ptr<void> owner) {
  detail::call_desk::reply(*this, errc::none, bytes, std::move(owner));
}

void request::fail(const error& why) {
  constexpr std::size_t max_text_bytes = 4096;
  const auto whole = detail::critical_section{};
  const auto text = why.message().substr(0, max_text_bytes);
  auto body = detail::envelope_bytes{};
  body.add(static_cast<std::uint64_t>(why.code()));
  body.add_bytes(std::as_bytes(std::span{text}));
  detail::call_desk::reply(*this, errc::remote_error, body.bytes(), nullptr);
}

} // namespace weft
