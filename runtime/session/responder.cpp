#include "runtime/session/responder.hpp"

#include "base/inlining.hpp"
#include "runtime/session/atomics.hpp"
#include "runtime/session/region_access.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

result<region_access> check_put(endpoint_state& peer, const operation_header& opened,
                                std::size_t size) {
  auto access = region_access::check(peer, opened.ranges, rights::remote_write);
  if (access && access->bytes.size() != size) {
    return fail(errc::protocol_error);
  }
  return access; // Moved: a copy that tl::expected makes must not throw.
}

template <class Signed>
std::uint64_t apply_as(message_id code, std::byte* place, const operation_header& opened) {
  using plain = std::make_unsigned_t<Signed>;
  const auto op = static_cast<atomic_op>(static_cast<std::uint8_t>(code));
  if ((static_cast<std::uint16_t>(code) & signed_atomic) != 0) {
    return static_cast<std::uint64_t>(apply_atomic(op, place, static_cast<Signed>(opened.first),
                                                   static_cast<Signed>(opened.second)));
  }
  return apply_atomic(op, place, static_cast<plain>(opened.first),
                      static_cast<plain>(opened.second));
}

call_outcome outcome_of_giving_up(errc why) noexcept {
  return why == errc::timed_out ? call_outcome::timed_out : call_outcome::cancelled;
}

} // namespace

responder::responder(endpoint_state& endpoint, session_state& owner) noexcept
    : endpoint_{&endpoint},
      owner_{&owner},
      receives_{&endpoint.domain().receives()},
      calls_{endpoint, owner} {}

[[WEFT_FLATTEN]] errc responder::serve(const arrival& small) {
  const auto opened = operation_header::read(small);
  const auto outcome = opened ? dispatch(small, *opened) : errc::protocol_error;
  if (outcome == errc::none) {
    owner_->host().count_received(small.header.kind(), opened->payload.size());
  }
  return outcome;
}

errc responder::dispatch(const arrival& small, const operation_header& opened) {
  switch (small.header.kind()) {
    case operation_kind::call:
      return calls_.serve(small, operation_header{opened}, opened.payload, nullptr);
    case operation_kind::posted:
    case operation_kind::tagged:
      return match(label_of(small, opened, opened.payload.size()), opened.payload);
      // These get copies, so that the original can stay in registers.
    case operation_kind::put: return put(small, operation_header{opened});
    case operation_kind::get: return get(small, operation_header{opened});
    case operation_kind::atomic: return apply(small, operation_header{opened});
    default: return errc::protocol_error;
  }
}

result<target_buffer> responder::find_target_buffer(const arrival& large, std::size_t size,
                                                    bool peer_can_defer) {
  const auto opened = operation_header::read(large);
  switch (opened ? large.header.kind() : operation_kind::message) {
    case operation_kind::call:
      if (owner_->host().handlers().find_call(large.header.id) == nullptr) {
        return fail(errc::no_handler);
      }
      return owner_->host().memory().allocate_message(size).map([](receive_buffer made) {
        return target_buffer{scattered{made.bytes}, std::move(made.owner)};
      });
    case operation_kind::posted:
    case operation_kind::tagged:
      return find_receive(label_of(large, *opened, size), peer_can_defer);
    case operation_kind::put:
      return check_put(*endpoint_, *opened, size).map([&](const region_access& access) {
        return target_buffer{access.bytes, nullptr, access.hold(*endpoint_)};
      });
    default: return fail(errc::protocol_error);
  }
}

errc responder::serve_landed(const arrival& large, target_buffer& landed) {
  const auto opened = operation_header::read(large).value_or(operation_header{});
  const auto bytes = landed.bytes.from(0).front();
  auto outcome = errc::none;
  if (large.header.kind() == operation_kind::put) {
    outcome = finish_put(large.number, opened, landed.bytes, landed.bytes.size(), std::nullopt);
  } else if (large.header.kind() == operation_kind::call) {
    outcome = calls_.serve(large, opened, bytes, landed.owner);
  } else if (landed.guard) {
    receives_->complete_fetch(landed);
  } else {
    receives_->keep(label_of(large, opened, bytes.size()), matcher::location::here,
                    {.outside = {landed.owner, bytes.data()}});
  }
  if (outcome == errc::none) {
    owner_->host().count_received(large.header.kind(), landed.bytes.size());
  }
  return outcome;
}

errc responder::take_rma_notification(const arrival& done) {
  const auto opened = operation_header::read(done).value_or(operation_header{});
  if (done.header.kind() != operation_kind::put) {
    owner_->host().count_received(done.header.kind(), 0);
    count_remote_access();
    return errc::none;
  }
  std::size_t size = 0;
  for (std::size_t index = 0; index < opened.range_count(); ++index) {
    size += opened.range(index).length;
  }
  // Only to say where it landed. The region may have gone since.
  const auto access = opened.immediate
                          ? region_access::check(*endpoint_, opened.ranges, rights::remote_write)
                                .value_or(region_access{})
                          : region_access{};
  const auto outcome = finish_put(done.number, opened, access.bytes, size, std::nullopt);
  if (outcome == errc::none) {
    owner_->host().count_received(operation_kind::put, size);
  }
  return outcome;
}

result<lent_region> responder::lend(const remote_range& named) {
  return region_access::check(*endpoint_, bytes_of(named), rights::none)
      .map([&](const region_access& access) {
        return lent_region{*access.entries.front(), access.hold(*endpoint_)};
      });
}

void responder::abandon(message_number request, errc why) {
  calls_.abandon(request, outcome_of_giving_up(why));
}

void responder::skip_call(message_id id, errc why) {
  calls_.count_unserved(id, outcome_of_giving_up(why));
}

void responder::note_clock(std::uint64_t reading, bool afresh) {
  auto& clock = owner_->record().clock;
  const auto now = endpoint_->loop().events().now();
  afresh ? clock.begin(reading, now) : clock.note(reading, now);
}

void responder::forget(message_number message) {
  receives_->retract(*endpoint_, endpoint_->session_key(), message, message);
  if (owner_->host().memory().budget().is_waiting()) {
    endpoint_->actor().send(delivery_changed{}); // It may have to leave the total budget's line.
  }
}

void responder::start_over_from(message_number message) {
  receives_->retract(*endpoint_, endpoint_->session_key(), message, no_message, true);
}

message_label responder::label_of(const arrival& arrived, const operation_header& opened,
                                  std::size_t size) const {
  return {endpoint_,
          endpoint_->session_key(),
          arrived.number,
          arrived.header.kind() == operation_kind::tagged,
          opened.first,
          opened.immediate,
          size};
}

errc responder::match(const message_label& label, const_bytes payload) {
  const auto found = receives_->match(label, false);
  if (found.receive != nullptr) [[likely]] {
    return receives_->complete(*found.receive, label, payload);
  }
  return found.is_discarded ? errc::none : keep_unexpected(message_label{label}, payload);
}

[[gnu::noinline]] errc responder::keep_unexpected(const message_label& label, const_bytes payload) {
  auto kept = owner_->host().memory().copy_unexpected(payload);
  if (kept) {
    receives_->keep(label, matcher::location::here, std::move(*kept));
    return errc::none;
  }
  // It waits even if it could never fit the budget, since a receive may yet be posted. But nothing
  // would tell when the heap has room again.
  if (is_exhaustion(kept.error())) {
    return kept.error().code();
  }
  receives_->keep(label, matcher::location::in_lane);
  return errc::would_block;
}

result<target_buffer> responder::find_receive(const message_label& label, bool peer_can_defer) {
  const auto found = receives_->match(label, true);
  if (found.receive != nullptr) {
    return found.receive->buffer.size() >= label.size
               ? result<target_buffer>{receives_->fetch_into(*found.receive, label)}
               : fail(receives_->complete(*found.receive, label, {}));
  }
  if (found.is_discarded) {
    return target_buffer{.plan = data_plan::discard};
  }
  auto& memory = owner_->host().memory();
  const bool is_wanted =
      endpoint_->domain().large_unexpected_policy == large_unexpected::buffer_if_it_fits;
  auto kept = !peer_can_defer || (is_wanted && memory.budget().fits_optional(label.size))
                  ? memory.allocate_unexpected(label.size)
                  : fail(errc::would_block);
  if (!kept && is_exhaustion(kept.error())) {
    return failure{kept.error()};
  }
  if (!kept && peer_can_defer) {
    return target_buffer{.plan = data_plan::defer};
  }
  receives_->keep(label, matcher::location::in_lane);
  if (!kept) {
    return fail(errc::would_block);
  }
  if (peer_can_defer) {
    memory.budget().note_optional();
  }
  // A later message must not get a receive that is posted while this one is arriving.
  return target_buffer{scattered{kept->bytes}, std::move(kept->owner), nullptr, true};
}

bool responder::defer(const arrival& large, std::size_t size) {
  const auto opened = operation_header::read(large).value_or(operation_header{});
  return receives_->keep(label_of(large, opened, size), matcher::location::at_sender);
}

void responder::serve_fetched(target_buffer& landed) {
  const auto label = receives_->complete_fetch(landed);
  owner_->host().count_received(label.tagged ? operation_kind::tagged : operation_kind::posted,
                                label.size);
}

errc responder::finish_put(message_number put, const operation_header& opened,
                           const scattered<mutable_bytes>& bytes, std::size_t size,
                           std::optional<const_bytes> payload) {
  const auto* bound = endpoint_->bound().get();
  const bool tells = opened.immediate && bound != nullptr;
  auto label = message_label{};
  posted_receive* spent = nullptr;
  if (tells) {
    label = {endpoint_, endpoint_->session_key(), put,  false,
             0,         opened.immediate,         size, bytes.data()};
    spent = bound->put_spends_receive ? receives_->match(label, false).receive : nullptr;
    if (bound->put_spends_receive
            ? spent == nullptr
            : bound->receive && !bound->receive->take_place_or_wait(2 * endpoint_->serial(),
                                                                    owner_->host().waker())) {
      return errc::would_block;
    }
  }
  if (payload) {
    bytes.fill_from(*payload);
  }
  if (spent != nullptr) {
    return receives_->complete(*spent, label, {});
  }
  if (tells && bound->receive) {
    auto entry = full_entry{};
    entry.flags = entry_flag::remote_put | entry_flag::remote_data;
    entry.length = size;
    entry.buffer = bytes.data();
    entry.data = opened.immediate.value_or(0);
    entry.source = endpoint_->handle();
    bound->receive->add_entry(endpoint_->shard().index, std::move(entry));
  }
  count_remote_access();
  return errc::none;
}

[[gnu::noinline]] errc responder::put(const arrival& small, const operation_header& opened) {
  const auto access = check_put(*endpoint_, opened, opened.payload.size());
  return access ? finish_put(small.number, opened, access->bytes, opened.payload.size(),
                             opened.payload)
                : access.error().code();
}

[[gnu::noinline]] errc responder::get(const arrival& small, const operation_header& opened) {
  const auto access = region_access::check(*endpoint_, opened.ranges, rights::remote_read);
  if (!access) {
    return access.error().code();
  }
  if (auto* mapper = owner_->protocol().mapper()) { // The peer's later gets then need no answer.
    for (const auto* entry : access->entries) {
      if ((*entry)->memory->file && !(*entry)->holder) {
        mapper->share(*entry);
      }
    }
  }
  auto& out = owner_->protocol().out();
  const auto& bytes = access->bytes;
  owner_->host().count_answer(operation_kind::get, bytes.size());
  if (bytes.size() <= max_small_answer_bytes) {
    out.give_answer(small.number, errc::none, bytes.size(),
                    [&](std::byte* body) { bytes.gather_into(body); });
  } else {
    out.give_large_answer(small.number, {.bytes = bytes, .guard = access->hold(*endpoint_)});
  }
  count_remote_access();
  return errc::none;
}

[[gnu::noinline]] errc responder::apply(const arrival& small, const operation_header& opened) {
  const bool for_the_nic = is_nic_atomic(small.header);
  const auto access = region_access::check(*endpoint_, opened.ranges,
                                           for_the_nic ? rights::nic_atomic : rights::atomic);
  if (!access) {
    return access.error().code();
  }
  const auto word = access->bytes.from(0).front();
  if (word.size() != access->bytes.size()) {
    return errc::misaligned; // It lies across two ranges of a grant.
  }
  if ((word.size() != 4 && word.size() != 8) ||
      !is_known(static_cast<atomic_op>(static_cast<std::uint8_t>(small.header.id)))) {
    return errc::protocol_error;
  }
  if (address_range::of(word).begin % word.size() != 0) {
    return errc::misaligned;
  }
  if (for_the_nic) {
    return errc::unsupported;
  }
  const auto found = word.size() == 4
                         ? apply_as<std::int32_t>(small.header.id, word.data(), opened)
                         : apply_as<std::int64_t>(small.header.id, word.data(), opened);
  owner_->protocol().out().give_answer(small.number, errc::none, sizeof found,
                                       [found](std::byte* body) { store(body, found); });
  count_remote_access();
  return errc::none;
}

void responder::count_remote_access() {
  if (const auto* bound = endpoint_->bound().get();
      bound != nullptr && bound->count_remote_access && bound->receive) {
    bound->receive->count(true);
  }
}

} // namespace weft::detail
