#include "transport/shm/bulk_receiver.hpp"

#include <algorithm>
#include <limits>

#include "base/failure.hpp"
#include "transport/shm/rendezvous.hpp"

namespace weft::detail {
namespace {

// More than a socket can hold of wake-ups, read 64 at a time.
constexpr int max_socket_reads = 4096;

failure broken(const char* what) {
  return fail(errc::protocol_error, std::string{"the peer broke the protocol with "} + what);
}

} // namespace

result<bool> bulk_receiver::read_socket() {
  return read_rings(*socket_).and_then([&](rings heard) -> result<bool> {
    if (heard.file) {
      files_.push(std::move(heard.file));
    }
    return files_.size() <= max_unread_shares ? result<bool>{heard.any} : broken("too many memfds");
  });
}

result<mapping> bulk_receiver::map_next_file(std::size_t size) {
  for (int count = 0; files_.empty(); ++count) { // It was sent before the frame.
    const auto heard = read_socket();
    if (!heard || !*heard || count == max_socket_reads) {
      return heard ? broken("a region without its memfd") : failure{heard.error()};
    }
  }
  return map_sealed(files_.pop(), size).map_error([](const error& why) {
    return error{why.code() == errc::system_error ? errc::transport_unavailable : why.code(),
                 why.message()};
  });
}

void bulk_receiver::empty_slot(std::uint64_t slot) noexcept {
  if (const auto emptied = by_slot_.extract(slot); emptied && named_slots.contains(slot)) {
    by_generation_.erase(emptied.mapped()->named.generation);
  }
}

result<> bulk_receiver::share(const share_body& change) {
  if (!plain_slots.contains(change.slot) &&
      !(named_slots.contains(change.slot) && change.size == 0)) {
    return broken("a slot that does not exist");
  }
  empty_slot(change.slot);
  if (change.size == 0) {
    return {};
  }
  return map_next_file(change.size).map([&](mapping memory) {
    by_slot_[change.slot] =
        std::make_shared<mapped_region>(mapped_region{std::move(memory), {.length = change.size}});
  });
}

result<> bulk_receiver::share(const named_share_body& change) {
  const auto& whole = change.whole;
  if (!named_slots.contains(change.slot) ||
      whole.length > std::numeric_limits<std::size_t>::max() / 2) {
    return broken("a slot that does not exist, or a region that cannot");
  }
  empty_slot(change.slot);
  return map_next_file(trailer_layout::file_bytes(whole.length)).map([&](mapping memory) {
    const auto named = region_descriptor{whole.incarnation, whole.key,    whole.generation,
                                         whole.address,     whole.length, rights::remote_read};
    by_generation_[whole.generation] = by_slot_[change.slot] =
        std::make_shared<mapped_region>(mapped_region{std::move(memory), named});
  });
}

std::optional<const_bytes> bulk_receiver::bytes_of(const reference_body& from) const noexcept {
  if (from.slot == bounce_buffer_slot) {
    const auto cells = theirs_->bounce_buffer();
    return from.source <= cells.size() && from.size <= cells.size() - from.source
               ? std::optional{cells.subspan(from.source, from.size)}
               : std::nullopt;
  }
  const auto found = by_slot_.find(from.slot);
  return found != by_slot_.end() ? found->second->bytes_at(from.source, from.size) : std::nullopt;
}

result<bulk_receiver::outcome> bulk_receiver::copy(const std::byte* frame,
                                                   const reference_body& from,
                                                   const chunk_room& target) const {
  if (theirs_->token().load() == 0) {
    return outcome::peer_halted;
  }
  const auto source = bytes_of(from);
  if (!source) {
    return broken("a reference to memory that it has not shared");
  }
  target.fill_from(source->first(target.size()));
  if (from.slot == bounce_buffer_slot) {
    return outcome::copied;
  }
  std::atomic_thread_fence(
      std::memory_order_seq_cst); // Pairs with the peer's, as it takes bytes back.
  const auto verdict = theirs_->token().load() == 0 ? outcome::peer_halted
                       : frame_log::read_header(frame).type != reference_frame ? outcome::voided
                                                                               : outcome::copied;
  if (verdict != outcome::copied) { // It may have what the peer's host has written since.
    target.for_each([](mutable_bytes span) { std::ranges::fill(span, std::byte{}); });
  }
  return verdict;
}

result<std::optional<borrowed_bytes>> bulk_receiver::borrow(const loan_body& loan) const {
  if (loan.token == 0) {
    return std::nullopt;
  }
  const auto found = named_slots.contains(loan.slot) ? by_slot_.find(loan.slot) : by_slot_.end();
  const auto bytes =
      found != by_slot_.end() ? found->second->bytes_at(loan.source, loan.size) : std::nullopt;
  if (!bytes || loan.word >= trailer_layout::words) {
    return broken("a loan of memory that it has not shared");
  }
  return borrowed_bytes{*bytes, found->second, loan.word, loan.token};
}

} // namespace weft::detail
