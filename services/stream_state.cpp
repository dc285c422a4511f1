#include "services/stream_state.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "services/owned_bytes.hpp"

namespace weft::detail {
namespace {

template <class Fixed>
std::span<const std::byte> bytes_of_fixed(const Fixed& value) noexcept {
  return std::as_bytes(std::span{&value, 1});
}

error stream_has_ended() {
  return {errc::closed, "the stream has ended"};
}

/// A server that is leaving fails a stream that it has not begun with `not_sent`.
error as_client_sees(const error& why) {
  return why.code() == errc::remote_error && why.cause() == errc::not_sent
             ? error{errc::not_sent, why.message(), errc::peer_shutdown}
             : why;
}

} // namespace

stream_state::stream_state(std::shared_ptr<stream_table> table, endpoint peer, endpoint held,
                           stream_id id, bool is_client, const stream_limits& limits)
    : table_{std::move(table)},
      peer_{std::move(peer)},
      id_{id},
      is_client_{is_client},
      window_bytes_{limits.window_bytes},
      held_{std::move(held)},
      inbox_{limits, is_client ? limits.window_bytes : min_stream_window_bytes} {}

result<> stream_state::begin_as_client(message_id method, operation_options options) {
  if (options.stop.token().stop_possible()) {
    on_stop_.emplace(options.stop.token(), [stop = stop_] { stop.request_stop(); });
  }
  options.stop = stop_.get_token();
  options.long_lived = true;
  const auto opening = stream_opening{.stream = id_, .credit = window_bytes_};
  const auto call = held_.call(method, owned(bytes_of_fixed(opening)), options);
  if (!table_->add(shared_from_this())) {
    return tl::unexpected{error{errc::limit_reached, "the endpoint has opened 2,048 streams"}};
  }
  auto started = call.enqueue([self = shared_from_this()](const result<parcel>& reply) {
    self->on_call_end(reply ? error{} : as_client_sees(reply.error()));
  });
  if (!started) {
    table_->remove(*this);
  }
  return started;
}

bool stream_state::begin_as_server(request asked, std::uint64_t credit) {
  if (!table_->add(shared_from_this())) {
    asked.fail({errc::protocol_error, "a stream with that id is open already"});
    return false;
  }
  metadata_ = weft::metadata{asked.metadata()};
  deadline_ = asked.deadline();
  const auto caller_stopped = asked.stop_token();
  {
    const auto lock = std::scoped_lock{mutex_};
    call_.emplace(std::move(asked));
    credit_ = credit;
    send_credit();
  }
  on_stop_.emplace(caller_stopped, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->on_call_end(
          {errc::cancelled,
           "the stream's client has cancelled or timed out, or its session has ended"});
    }
  });
  return true;
}

// Reading.

std::optional<result<stream_state::next_item>> stream_state::take_item() {
  if (inbox_.has_item()) {
    return next_item{inbox_.take()};
  }
  if (!is_client_ && inbox_.has_ended() && !ending_) {
    return next_item{};
  }
  if (!ending_) {
    return std::nullopt;
  }
  return *ending_ || !is_client_ ? tl::unexpected{*ending_ ? *ending_ : stream_has_ended()}
                                 : result<next_item>{};
}

std::optional<result<stream_state::next_item>> stream_state::read(
    callback<next_item> done, const operation_options& options,
    const std::shared_ptr<void>& handle) {
  const auto lock = std::scoped_lock{mutex_};
  if (auto next = take_item()) { // Then no earlier read waits.
    send_credit();
    return next;
  }
  if (!reads_.has_room()) {
    return tl::unexpected{error{errc::would_block}};
  }
  auto waiting = waiter<next_item>::make(home_, std::move(done), options, handle);
  if (!waiting) {
    return tl::unexpected{waiting.error()};
  }
  reads_.push({std::move(*waiting)});
  return std::nullopt;
}

void stream_state::serve_reads(due_callbacks& due) {
  while (inbox_.has_item() || ending_ || (!is_client_ && inbox_.has_ended())) {
    auto next = reads_.claim();
    if (!next) {
      break;
    }
    due.add(std::move(next->waiting), std::move(*take_item()));
  }
  send_credit();
}

void stream_state::send_credit() {
  if (const auto credit = ending_ ? std::nullopt : inbox_.poll_credit()) {
    send(stream_frame_kind::credit, bytes_of_fixed(*credit));
  }
}

// Writing.

/// A failure needs no answer here: the session has ended, and the call's end will say so.
void stream_state::send(stream_frame_kind kind, std::span<const std::byte> body, completion done) {
  const auto header = stream_frame_header{id_, kind, is_client_};
  const auto parts = std::array{bytes_of_fixed(header), body};
  if (!done && held_.send_parts(stream_message_id, parts)) [[likely]] {
    return;
  }
  // It waits in the endpoint's queue, which the stream's window bounds.
  auto whole = std::vector<std::byte>{parts[0].begin(), parts[0].end()};
  whole.insert(whole.end(), body.begin(), body.end());
  std::ignore = held_.deliver(stream_message_id, whole, {.inject = true}).enqueue(std::move(done));
}

/// True once the item's last part has gone.
bool stream_state::send_parts(std::span<const std::byte>& rest) {
  while (spent_ < credit_) {
    const auto part = rest.first(std::min(rest.size(), max_stream_part_bytes));
    rest = rest.subspan(part.size());
    spent_ += stream_cost(part.size());
    send(rest.empty() ? stream_frame_kind::last_part : stream_frame_kind::part, part);
    if (rest.empty()) {
      return true;
    }
  }
  return false;
}

void stream_state::begin_item(buffer<const std::byte> bytes) {
  if (!send_parts(bytes.bytes)) {
    unsent_ = owned(std::move(bytes));
  }
}

error stream_state::refusal_to_write() const {
  if (ending_) {
    return *ending_ ? *ending_ : stream_has_ended();
  }
  return writing_ != writing::open ? error{errc::closed, "this end of the stream has been closed"}
                                   : error{};
}

std::optional<result<>> stream_state::write(const buffer<const std::byte>& bytes, completion done,
                                            const operation_options& options,
                                            const std::shared_ptr<void>& handle) {
  if (bytes.parts != nullptr) {
    return tl::unexpected{error{errc::invalid_argument, "a stream's item cannot be a buffer_list"}};
  }
  const auto lock = std::scoped_lock{mutex_};
  if (const auto why = refusal_to_write()) {
    return tl::unexpected{why};
  }
  if (!unsent_ && spent_ < credit_ && writes_.empty()) [[likely]] {
    begin_item(bytes);
    return result<>{};
  }
  if (!writes_.has_room()) {
    return tl::unexpected{error{errc::would_block}};
  }
  auto waiting = waiter<void>::make(home_, std::move(done), options, handle);
  if (!waiting) {
    return tl::unexpected{waiting.error()};
  }
  writes_.push({std::move(*waiting), bytes});
  return std::nullopt;
}

void stream_state::advance_writes(due_callbacks& due) {
  if (unsent_ && send_parts(unsent_->bytes)) {
    unsent_.reset();
  }
  while (!unsent_ && spent_ < credit_) {
    auto next = writes_.claim();
    if (!next) {
      break;
    }
    begin_item(std::move(next->bytes));
    due.add(std::move(next->waiting), {});
  }
  if (writing_ != writing::closing || unsent_ || !writes_.empty()) {
    return;
  }
  writing_ = writing::closed;
  if (is_client_) {
    send(stream_frame_kind::end, {});
  } else if (spent_ == 0) {
    answer();
    end({}, due);
  } else {
    send(stream_frame_kind::end, {},
         [self = shared_from_this()](const result<>& /*either way*/) { self->on_end_delivered(); });
  }
}

// Ending.

void stream_state::answer() {
  if (call_) {
    status_ ? call_->fail(status_) : call_->reply({});
  }
}

void stream_state::end(const error& why, due_callbacks& due) {
  if (ending_) {
    return;
  }
  ending_ = why;
  if (!is_client_) {
    inbox_.clear();
  }
  unsent_.reset();
  call_.reset();
  held_ = {};
  table_->remove(*this);
  serve_reads(due);
  due.add_all(writes_, tl::unexpected{refusal_to_write()});
}

void stream_state::abort(const error& why, due_callbacks& due) {
  if (!ending_) {
    status_ = why;
    answer();
    inbox_.clear();
    end(why, due);
    due.add([stop = stop_] { stop.request_stop(); });
  }
}

void stream_state::close(const error& why) {
  auto due = due_callbacks{};
  if (const auto lock = std::scoped_lock{mutex_}; !ending_ && writing_ == writing::open) {
    writing_ = writing::closing;
    status_ = why;
    advance_writes(due);
  }
  due.run_later(home_);
}

void stream_state::cancel(const error& why) {
  auto due = due_callbacks{};
  if (const auto lock = std::scoped_lock{mutex_}; is_client_ || writing_ == writing::open) {
    abort(why, due);
  }
  due.run_later(home_);
}

void stream_state::on_end_delivered() {
  auto due = due_callbacks{};
  {
    const auto lock = std::scoped_lock{mutex_};
    answer();
    end({}, due);
  }
  due.run();
}

void stream_state::on_call_end(const error& why) {
  auto due = due_callbacks{};
  if (!is_client_) {
    due.add([stop = stop_] { stop.request_stop(); });
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    end(why, due);
  }
  due.run();
}

void stream_state::handle(const stream_frame& frame) {
  auto due = due_callbacks{};
  if (const auto lock = std::scoped_lock{mutex_}; ending_) {
    return;
  } else if (frame.header.kind == stream_frame_kind::credit) { // NOLINT(*-else-after-return)
    credit_ = std::max(credit_, frame.credit);
    advance_writes(due);
  } else if (const auto taken = inbox_.handle(frame); !taken) {
    abort(taken.error(), due);
  } else {
    serve_reads(due);
  }
  due.run();
}

} // namespace weft::detail
