#include "actors/operations/target.hpp"

#include "actors/endpoint/endpoint_state.hpp"
#include "actors/operations/atomics.hpp"
#include "actors/operations/region_access.hpp"

namespace weft::detail {
namespace {

// The most that the matcher's tables take for a message, so that empty ones cannot pile up for
// free.
constexpr std::size_t unexpected_overhead_bytes = 704;

/// A receive that a large message is landing in. It goes back to the matcher unless that finishes.
class receive_claim final : public claim {
public:
  receive_claim(matcher& home, receive_ptr taken) noexcept
      : home_{&home}, receive_{std::move(taken)} {}

  ~receive_claim() override {
    if (receive_) {
      home_->give_back(receive_);
    }
  }

  [[nodiscard]] bool withdrawn() const noexcept override { return receive_ && receive_->recalled; }
  [[nodiscard]] receive_ptr release() noexcept { return std::move(receive_); }

private:
  matcher* home_;
  receive_ptr receive_;
};

/// An unexpected message waits even if it could never fit the budget, since a receive may yet be
/// posted. But nothing would tell when the heap has room again, so then it fails.
errc no_room_for(const message_label& label, const error& why) {
  if (!is_exhaustion(why)) {
    return errc::would_block;
  }
  label.source->home().receives().forget_stalled(label.session);
  return why.code();
}

result<region_access> check_put(endpoint_state& peer, const envelope& opened, std::size_t size) {
  auto access = region_access::check(peer, opened.ranges, rights::remote_write);
  if (access && access->bytes.size() != size) {
    return fail(errc::protocol_error);
  }
  return access; // Moved: a copy that tl::expected makes must not throw.
}

template <class Signed>
std::uint64_t apply_as(message_id code, std::byte* place, const envelope& opened) {
  using plain = std::make_unsigned_t<Signed>;
  const auto op = static_cast<atomic_op>(static_cast<std::uint8_t>(code));
  if ((static_cast<std::uint16_t>(code) & signed_atomic) != 0) {
    return static_cast<std::uint64_t>(apply_atomic(op, place, static_cast<Signed>(opened.first),
                                                   static_cast<Signed>(opened.second)));
  }
  return apply_atomic(op, place, static_cast<plain>(opened.first),
                      static_cast<plain>(opened.second));
}

} // namespace

errc target::serve(const arrival& small) {
  const auto opened = envelope::read(small);
  const auto outcome = opened ? dispatch(small, *opened) : errc::protocol_error;
  if (outcome == errc::none) {
    owner_->host().count_received(small.header.kind(), opened->payload.size());
  }
  return outcome;
}

errc target::dispatch(const arrival& small, const envelope& opened) {
  switch (small.header.kind()) {
    case operation_kind::call: return calls_.serve(small, opened.word, opened.payload, nullptr);
    case operation_kind::posted:
    case operation_kind::tagged:
      return match(label_of(small, opened, opened.payload.size()), opened.payload);
    case operation_kind::put: {
      const auto access = check_put(*owner_, opened, opened.payload.size());
      return access ? finish_put(opened, access->bytes, opened.payload.size(), opened.payload)
                    : access.error().code();
    }
    case operation_kind::get: return get(small, opened);
    case operation_kind::atomic: return apply(small, opened);
    default: return errc::protocol_error;
  }
}

result<landing> target::find_landing(const arrival& large, std::size_t size) {
  const auto opened = envelope::read(large);
  switch (opened ? large.header.kind() : operation_kind::message) {
    case operation_kind::call:
      if (owner_->home().handlers(owner_->shard()).find_call(large.header.id) == nullptr) {
        return fail(errc::no_handler);
      }
      return owner_->host().allocate(size).map([](receive_buffer made) {
        return landing{scattered{made.bytes}, std::move(made.owner)};
      });
    case operation_kind::posted:
    case operation_kind::tagged: return find_receive(label_of(large, *opened, size));
    case operation_kind::put:
      return check_put(*owner_, *opened, size).map([&](const region_access& access) {
        return landing{access.bytes, nullptr, access.hold(*owner_)};
      });
    default: return fail(errc::protocol_error);
  }
}

errc target::serve_landed(const arrival& large, landing& landed) {
  const auto opened = envelope::read(large).value_or(envelope{});
  const auto bytes = landed.bytes.from(0);
  auto outcome = errc::none;
  if (large.header.kind() == operation_kind::put) {
    outcome = finish_put(opened, landed.bytes, landed.bytes.size(), std::nullopt);
  } else if (large.header.kind() == operation_kind::call) {
    outcome = calls_.serve(large, opened.word, bytes, landed.owner);
  } else if (landed.guard) {
    matcher::complete(static_cast<receive_claim&>(*landed.guard).release(),
                      label_of(large, opened, bytes.size()), {});
  } else {
    owner_->home().receives().keep(label_of(large, opened, bytes.size()),
                                   {landed.owner, bytes.data()});
  }
  if (outcome == errc::none) {
    owner_->host().count_received(large.header.kind(), landed.bytes.size());
  }
  return outcome;
}

errc target::take_notice(const arrival& done) {
  const auto opened = envelope::read(done).value_or(envelope{});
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
  const auto access = opened.word
                          ? region_access::check(*owner_, opened.ranges, rights::remote_write)
                                .value_or(region_access{})
                          : region_access{};
  const auto outcome = finish_put(opened, access.bytes, size, std::nullopt);
  if (outcome == errc::none) {
    owner_->host().count_received(operation_kind::put, size);
  }
  return outcome;
}

result<lent_region> target::lend(const remote_range& named) {
  return region_access::check(*owner_, bytes_of(named), rights::none)
      .map([&](const region_access& access) {
        return lent_region{access.permits.front(), access.hold(*owner_)};
      });
}

void target::forget_waiting() {
  owner_->home().receives().forget_stalled(owner_->session_key());
  if (owner_->host().budget().is_waiting()) {
    owner_->announce(delivery_changed{}); // It may have to leave the total budget's line.
  }
}

message_label target::label_of(const arrival& arrived, const envelope& opened,
                               std::size_t size) const {
  return {owner_->shared_from_this(),
          owner_->session_key(),
          arrived.header.kind() == operation_kind::tagged,
          opened.first,
          opened.word,
          size};
}

errc target::match(const message_label& label, const_bytes payload) {
  auto& receives = owner_->home().receives();
  if (const auto receive = receives.take(label)) {
    return matcher::complete(receive, label, payload);
  }
  const auto kept = owner_->host().allocate_unexpected(payload.size(), unexpected_overhead_bytes);
  if (!kept) {
    return no_room_for(label, kept.error());
  }
  copy_bytes(kept->bytes.data(), payload);
  receives.keep(label, {kept->owner, kept->bytes.data()});
  return errc::none;
}

result<landing> target::find_receive(const message_label& label) {
  auto& receives = owner_->home().receives();
  auto receive = receives.take(label);
  if (receive && receive->buffer.size() < label.size) {
    return fail(matcher::complete(receive, label, {}));
  }
  if (receive) {
    const auto bytes = scattered{receive->buffer.first(label.size)};
    return landing{bytes, nullptr, persistently([&] {
                     return std::make_shared<receive_claim>(receives, receive);
                   })};
  }
  auto kept = owner_->host().allocate_unexpected(label.size, 0);
  if (!kept) {
    return fail(no_room_for(label, kept.error()));
  }
  // A later message must not get a receive that is posted while this one is landing.
  return landing{scattered{kept->bytes}, std::move(kept->owner), nullptr, true};
}

errc target::finish_put(const envelope& opened, const scattered<mutable_bytes>& bytes,
                        std::size_t size, std::optional<const_bytes> payload) {
  const auto* bound = owner_->bound().get();
  const bool tells = opened.word && bound != nullptr;
  auto label = message_label{};
  auto spent = receive_ptr{};
  if (tells) {
    label = {owner_->shared_from_this(), owner_->session_key(), false, 0, opened.word, size,
             bytes.from(0).data()};
    spent = bound->put_spends_receive ? owner_->home().receives().take(label) : nullptr;
    if (bound->put_spends_receive
            ? !spent
            : bound->receive && !bound->receive->take_place_or_wait(2 * owner_->serial(),
                                                                    owner_->host().waker())) {
      return errc::would_block;
    }
  }
  if (payload) {
    bytes.fill_from(*payload);
  }
  if (spent) {
    spent->op.report.wants_entry = true;
    return matcher::complete(spent, label, {});
  }
  if (tells && bound->receive) {
    auto entry = full_entry{};
    entry.flags = entry_flag::remote_put | entry_flag::remote_data;
    entry.length = size;
    entry.buffer = bytes.from(0).data();
    entry.data = opened.word.value_or(0);
    entry.source = owner_->handle();
    bound->receive->add_entry(std::move(entry));
  }
  count_remote_access();
  return errc::none;
}

errc target::get(const arrival& small, const envelope& opened) {
  const auto access = region_access::check(*owner_, opened.ranges, rights::remote_read);
  if (!access) {
    return access.error().code();
  }
  auto& out = owner_->conversation().out();
  const auto& bytes = access->bytes;
  owner_->host().count_answer(operation_kind::get, bytes.size());
  if (bytes.size() <= max_small_answer_bytes) {
    out.give_answer(small.number, errc::none, bytes.size(),
                    [&](std::byte* body) { bytes.gather_into(body); });
  } else {
    auto source = large_source{.guard = access->hold(*owner_)};
    while (source.bytes.size() < bytes.size()) {
      source.bytes.add(bytes.from(source.bytes.size()));
    }
    out.offer_answer(small.number, std::move(source));
  }
  count_remote_access();
  return errc::none;
}

errc target::apply(const arrival& small, const envelope& opened) {
  const bool for_the_nic = is_nic_atomic(small.header);
  const auto access = region_access::check(*owner_, opened.ranges,
                                           for_the_nic ? rights::nic_atomic : rights::atomic);
  if (!access) {
    return access.error().code();
  }
  const auto word = access->bytes.from(0);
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
  owner_->conversation().out().give_answer(small.number, errc::none, sizeof found,
                                           [found](std::byte* body) { store(body, found); });
  count_remote_access();
  return errc::none;
}

void target::count_remote_access() {
  if (const auto* bound = owner_->bound().get();
      bound != nullptr && bound->count_remote_access && bound->receive) {
    bound->receive->count(true);
  }
}

} // namespace weft::detail
