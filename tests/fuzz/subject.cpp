#include "fuzz/subject.hpp"

#include "base/failure.hpp"
#include "memreg/shared_region.hpp"

namespace weft::detail::fuzz {
namespace {

/// The one key that the host has a region for.
constexpr std::uint64_t known_key = 1;

class revocable final : public in_flight_reference {
public:
  explicit revocable(const std::uint64_t& revocations) noexcept
      : revocations_{&revocations}, made_at_{revocations} {}

  [[nodiscard]] bool is_recalled() const noexcept override { return *revocations_ != made_at_; }

private:
  const std::uint64_t* revocations_;
  std::uint64_t made_at_;
};

reaction reaction_to(message_id id) noexcept {
  return static_cast<reaction>(static_cast<std::uint16_t>(id) % 8);
}

/// Puts and gets have two ranges.
template <class Span>
scattered<Span> in_two_parts(Span bytes) {
  auto parts = scattered{bytes.first(bytes.size() / 3)};
  parts.add(bytes.subspan(bytes.size() / 3));
  return parts;
}

/// The total length of an operation header's ranges, if the host has them.
result<std::size_t> length_of_ranges(const operation_header& opened) {
  std::size_t total = 0;
  for (std::size_t index = 0; index < opened.range_count(); ++index) {
    const auto range = opened.range(index);
    if (range.key != known_key || range.length > subject::max_payload_bytes - total) {
      return fail(range.key != known_key ? errc::invalid_key : errc::out_of_bounds);
    }
    total += range.length;
  }
  return total;
}

/// An order with the id `fail` names an unknown region.
remote_range range_of(const host_order& order, std::uint64_t length) noexcept {
  return {.key = order.id == reaction::fail ? 0 : known_key, .length = length};
}

/// Fills in the id field and the operation header.
operation_header_bytes operation_header_for(const host_order& order, frame_header& header) {
  const auto kind = header.kind();
  auto written = operation_header_bytes{};
  if ((header.flags & frame_flag::has_immediate) != 0) {
    written.add(std::uint64_t{7});
  }
  if (kind == operation_kind::tagged) {
    written.add(std::uint64_t{8});
  } else if (kind == operation_kind::atomic) {
    written.add(std::array<std::uint64_t, 2>{9, 10});
  }
  if (is_transfer(header)) {
    header.id = {};
  } else if (kind >= operation_kind::put && kind <= operation_kind::atomic) {
    header.id = message_id{1};
    written.add(range_of(order, order.size));
  }
  return written;
}

} // namespace

subject::~subject() {
  require(!linked(), "a rig halts its link before the session ends");
  talk_.out().abort(error{errc::closed});
  require(std::ranges::count(ended_, false) == 0, "every operation ends");
}

void subject::attach(mapping log_memory, std::function<void()> halt) {
  halt_ = std::move(halt);
  talk_.attach(++epoch_, std::move(log_memory), counters_);
}

void subject::detach() {
  if (linked()) {
    halt_();
    talk_.detach();
  }
}

void subject::drop_link(const error& why) {
  require(static_cast<bool>(why), "a link is dropped for a reason");
  offence_ = why.code() == errc::protocol_error ? why : offence_;
  detach();
}

void subject::check() {
  auto& in = talk_.in();
  auto& out = talk_.out();
  const auto& log = out.log();
  require(in.delivered() <= in.arrived() && in.rejections() <= in.delivered(),
          "only what has come is delivered");
  require(in.backlog_bytes() <= widest_so_far_ + header_bytes, "credit bounds the backlog");
  require(out.delivered() <= out.sent(), "only what was sent counts as delivered");
  require(log.head() <= log.published() && log.published() <= log.tail() &&
              log.tail() - log.head() < log.capacity(),
          "the log stays inside its ring");
  require(std::exchange(progress_, talk_.progress()) <= talk_.progress(), "progress never falls");
}

// The host's own work.

void subject::carry_out(host_order order) {
  auto& in = talk_.in();
  auto& out = talk_.out();
  order.size %= max_payload_bytes;
  acknowledge_put_error();
  switch (step{bytes_of(order.what)}.take_choice<deed>()) {
    case deed::start: start(order); break;
    case deed::flush:
      if (out.can_track()) {
        out.flush(open_operation(order));
        out.complete_delivered();
      }
      break;
    case deed::answer:
      if (!calls_.empty()) {
        const auto call = calls_.front();
        calls_.erase(calls_.begin());
        send_answer(call, order.size, nullptr);
      }
      match_deferred(order.size % 2 == 0);
      break;
    case deed::hold:
      held_ = true;
      in.hold();
      break;
    case deed::run_short: short_of_memory_ = true; break;
    case deed::revoke:
      ++revocations_;
      in.take_back();
      out.take_back(false);
      [[fallthrough]];
    case deed::resume:
      held_ = short_of_memory_ = false;
      out.asked().resume();
      in.resume();
      break;
    case deed::expire: require(out.expire(time_point{}) == never, "all that is due ends"); break;
    case deed::probe: talk_.probe(); break;
    case deed::trim:
      out.trim();
      in.trim();
      break;
    case deed::widen:
      if (has_long_path && linked()) {
        talk_.set_window(order.size != 0 ? widest_window_bytes : window_bytes, widest_window_bytes);
        widest_so_far_ = order.size != 0 ? widest_window_bytes : widest_so_far_;
      }
      break;
    case deed::finish:
      if (!out.finished()) {
        out.finish(order.flags != 0);
      }
      break;
  }
}

operation subject::open_operation(const host_order& order) {
  auto opened = operation{any_callback{std::in_place_type<completion>}};
  opened.report.context = ended_.size();
  ended_.push_back(false);
  if ((order.flags & host_order::has_deadline) != 0) {
    opened.limits = std::make_unique<operation_limits>();
    opened.limits->deadline = time_point{};
  }
  return opened;
}

void subject::close_operation(std::uint64_t index) {
  require(!ended_.at(index), "an operation ends once");
  ended_.at(index) = true;
}

void subject::start(const host_order& order) {
  auto& out = talk_.out();
  const auto kind = static_cast<operation_kind>(static_cast<unsigned>(order.kind) % 7);
  const bool is_access = kind == operation_kind::put || kind == operation_kind::get;
  const auto allowed = frame_flag::confirm | frame_flag::fenced |
                       (is_access ? frame_flag::transfer : 0) |
                       (kind != operation_kind::message     ? frame_flag::has_immediate
                        : order.size >= large_message_bytes ? frame_flag::lent
                                                            : 0);
  auto header = frame_header{frame_type::message,
                             static_cast<std::uint8_t>(flags_of(kind) | (order.flags & allowed)),
                             static_cast<message_id>(order.id)};
  const auto front = operation_header_for(order, header);
  const std::size_t size =
      kind == operation_kind::get || kind == operation_kind::atomic ? 0 : order.size;
  const bool large = front.bytes().size() + size >= large_message_bytes;
  const auto memory = allocate(order.size);
  if (!memory || (is_transfer(header) && !list_ranges(order))) {
    return;
  }
  const auto payload = (region.size() >= size ? region : const_bytes{memory->bytes}).first(size);
  auto source =
      large_source{kind == operation_kind::put ? in_two_parts(payload) : scattered{payload}};
  const auto fill = [&](mutable_bytes body) { copy_bytes(body.data(), payload); };
  const auto place = large ? out.write_rendezvous_request(header, front.bytes(), true, source)
                           : out.write(header, front.bytes(), true, size, fill);
  if (!place) {
    return;
  }

  auto waiting = open_operation(order);
  waiting.id = header.id;
  waiting.kind = kind;
  waiting.keep = memory->owner; // The only owner, so the memory goes when the operation ends.
  if (is_transfer(header)) {
    waiting.is_transfer = true;
    const auto run = std::make_shared<std::pair<transfer_run, std::shared_ptr<void>>>(
        transfer_run{std::make_shared<transfer_plan>()}, memory->owner);
    waiting.keep = {run, &run->first};
  }
  if (kind == operation_kind::get) {
    waiting.targets = in_two_parts(memory->bytes);
  } else if (kind == operation_kind::call) {
    waiting.done =
        callback<parcel>{[this, index = waiting.report.context](const result<parcel>& /*reply*/) {
          close_operation(index);
        }};
  }
  out.track(*place, std::move(waiting));
}

/// Two ranges, in a frame each.
bool subject::list_ranges(const host_order& order) {
  const auto write = [&](message_id id, std::uint64_t length) {
    const auto header = frame_header{frame_type::message, flags_of(operation_kind::control), id};
    return talk_.out()
        .write(header, bytes_of(range_of(order, length)), false, 0, [](mutable_bytes /*none*/) {})
        .has_value();
  };
  return write(control_id::first_ranges, order.size / 2) &&
         write(control_id::more_ranges, order.size - order.size / 2);
}

void subject::acknowledge_put_error() {
  auto& out = talk_.out();
  const auto header = frame_header{frame_type::message, flags_of(operation_kind::control)};
  for (; !failed_puts_.empty(); failed_puts_.pop_back()) {
    const auto put = failed_puts_.back();
    const auto place = out.write(header, bytes_of(put), false, 0, [](mutable_bytes /*none*/) {});
    if (!place) {
      return;
    }
    out.note_put_error_ack(put, place->number);
  }
}

void subject::put_failed(message_number put) {
  failed_puts_.push_back(put);
}

void subject::complete(operation ended, const result<>& outcome) {
  require(outcome || outcome.error(), "a failure has a code");
  if (ended.awaited()) { // Otherwise the peer has rejected what nobody waits for.
    require(!outcome || !is_request(ended.kind), "a request succeeds only with an answer");
    close_operation(ended.report.context);
  }
}

void subject::answered(operation& ended, const answer& given) {
  require(is_request(ended.kind), "only a request is answered");
  require(given.status != errc::none || ended.kind != operation_kind::atomic ||
              given.bytes.size() == sizeof(std::uint64_t),
          "an atomic's answer is one word");
  read(given.bytes);
  if (given.owner) {
    note_landed(given.bytes.size());
  }
  close_operation(ended.report.context);
}

void subject::replied(callback<parcel>& done, bool /*wakes_caller*/, call_timing /*timing*/,
                      const_bytes reply) {
  read(reply);
  done(parcel{});
}

// The peer's work.

void subject::read(const_bytes bytes) const {
  if (on_bytes) {
    on_bytes();
  }
  touch(bytes);
}

void subject::note_turn() {
  require(!held_, "nothing is delivered while delivery is held");
  require(!talk_.in().finished(), "nothing is delivered after the peer's finish");
  require(talk_.in().delivered() >= next_turn_, "an operation is carried out once, and in order");
  next_turn_ = talk_.in().delivered() + 1;
}

void subject::note_landed(std::size_t size) {
  landed_bytes_ += size;
  require(landed_bytes_ <= talk_.consumed() - talk_.in().delivered(),
          "a large payload is handed over only when all of it has landed");
}

result<receive_buffer> subject::allocate(std::size_t size) {
  if (size > std::min(max_payload_bytes, memory_left_)) {
    return fail(errc::message_too_large);
  }
  memory_left_ -= size;
  // Not a vector, which under the sanitizers is filled and destroyed a byte at a time.
  const auto memory =
      std::shared_ptr<void>{::operator new(size), [](void* block) { ::operator delete(block); }};
  std::memset(memory.get(), static_cast<int>(filler), size);
  return receive_buffer{{static_cast<std::byte*>(memory.get()), size}, memory};
}

std::shared_ptr<in_flight_reference> subject::make_reference() {
  return std::make_shared<revocable>(revocations_);
}

result<receive_buffer> subject::allocate_reply(std::size_t size) {
  return short_of_memory_ ? fail(errc::would_block) : allocate(size);
}

result<receive_buffer> subject::supply(message_id id, std::size_t size) {
  switch (reaction_to(id)) {
    case reaction::no_handler: return fail(errc::no_handler);
    case reaction::put_off: return allocate_reply(size / 2); // A host's mistake.
    default: return allocate_reply(size);
  }
}

errc subject::deliver(message_id id, const_bytes body, receive_buffer* landed) {
  note_turn();
  read(body);
  if (landed != nullptr) {
    note_landed(body.size());
  } else {
    require(body.size() < large_message_bytes, "a small message is under 64 KiB");
    require(reinterpret_cast<std::uintptr_t>(body.data()) % 8 == 0, "a message is aligned");
  }
  switch (reaction_to(id)) {
    case reaction::no_handler: return errc::no_handler;
    case reaction::fail: return errc::handler_failed;
    case reaction::hold: carry_out({deed::hold}); break;
    case reaction::send: start({.size = static_cast<std::uint32_t>(body.size())}); break;
    default: break;
  }
  return errc::none;
}

loan_outcome subject::deliver_in_place(message_id id, message_number number,
                                       const borrowed_bytes& lent) {
  note_turn();
  read(lent.bytes);
  if (reaction_to(id) == reaction::put_off) {
    require(deferred_.emplace(number, 0).second, "a loan is held once");
    return {errc::none, true};
  }
  return {reaction_to(id) == reaction::fail ? errc::handler_failed : errc::none};
}

void subject::rejected(message_id /*id*/, errc why) {
  require(why != errc::none && why != errc::would_block, "a rejection is final");
}

void subject::send_answer(message_number request, std::size_t size,
                          std::shared_ptr<in_flight_reference> guard) {
  auto& out = talk_.out();
  const auto memory = allocate(size);
  if (!memory) {
    out.refuse_request(request, memory.error().code());
  } else if (size <= max_small_answer_bytes) {
    out.give_answer(request, errc::none, size,
                    [&](std::byte* body) { copy_bytes(body, memory->bytes); });
  } else {
    out.give_large_answer(
        request, {in_two_parts(const_bytes{memory->bytes}), memory->owner, std::move(guard)});
  }
}

errc subject::serve_call(const arrival& call, std::size_t size) {
  switch (reaction_to(call.header.id)) {
    case reaction::no_handler: return errc::no_handler;
    case reaction::put_off: calls_.push_back(call.number); break;
    default: send_answer(call.number, size, nullptr); break;
  }
  return errc::none;
}

errc subject::serve(const arrival& small) {
  const auto kind = small.header.kind();
  if (short_of_memory_ && !is_request(kind)) {
    return errc::would_block;
  }
  note_turn();
  const auto opened = operation_header::read(small);
  if (!opened) {
    return errc::protocol_error;
  }
  read(opened->payload);
  const auto length = length_of_ranges(*opened);
  if (!length) {
    return length.error().code();
  }
  if (kind == operation_kind::get) {
    send_answer(small.number, *length, make_reference());
  } else if (kind == operation_kind::atomic) {
    send_answer(small.number, sizeof(std::uint64_t), nullptr);
  }
  return kind == operation_kind::call ? serve_call(small, opened->payload.size()) : errc::none;
}

result<target_buffer> subject::find_target_buffer(const arrival& large, std::size_t size,
                                                  bool peer_can_defer) {
  const auto kind = large.header.kind();
  touch(large.body);
  const auto opened = operation_header::read(large);
  if (!opened || (kind > operation_kind::put && kind != operation_kind::call)) {
    return fail(errc::protocol_error);
  }
  if (const auto length = length_of_ranges(*opened); !length) {
    return failure{length.error()};
  }
  const auto memory = allocate_reply(size);
  if (!memory && peer_can_defer && kind == operation_kind::tagged) {
    return target_buffer{.plan = data_plan::defer};
  }
  if (!memory) {
    return failure{memory.error()};
  }
  return kind == operation_kind::put
             ? target_buffer{in_two_parts(memory->bytes), memory->owner, make_reference()}
             : target_buffer{scattered{memory->bytes}, memory->owner, nullptr,
                             kind == operation_kind::tagged};
}

errc subject::serve_landed(const arrival& large, target_buffer& landed) {
  if (short_of_memory_ && large.header.kind() == operation_kind::put) {
    return errc::would_block;
  }
  note_turn();
  note_landed(landed.bytes.size());
  require(!landed.guard || !landed.guard->is_recalled(), "nothing lands in revoked memory");
  read(landed.bytes.from(0).front());
  return large.header.kind() == operation_kind::call ? serve_call(large, landed.bytes.size())
                                                     : errc::none;
}

bool subject::defer(const arrival& large, std::size_t size) {
  require(deferred_.emplace(large.number, size).second, "a message is deferred once");
  return true;
}

void subject::match_deferred(bool wants_data) {
  if (deferred_.empty()) {
    return;
  }
  const auto oldest = deferred_.extract(deferred_.begin());
  auto& deferred = talk_.in().deferred();
  if (const auto memory = allocate(oldest.mapped()); memory && wants_data && oldest.mapped() != 0) {
    deferred.fetch(oldest.key(), {scattered{memory->bytes}, memory->owner, make_reference()});
  } else {
    deferred.resolve(oldest.key(), errc::truncated);
  }
}

void subject::serve_fetched(target_buffer& landed) {
  note_landed(landed.bytes.size());
  read(landed.bytes.from(0).front());
}

errc subject::take_rma_notification(const arrival& done) {
  if (short_of_memory_) {
    return errc::would_block;
  }
  note_turn();
  read(done.body);
  return errc::none;
}

result<lent_region> subject::lend(const remote_range& /*named*/) {
  return fail(errc::invalid_key);
}

} // namespace weft::detail::fuzz
