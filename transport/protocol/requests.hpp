#pragma once

#include "base/fifo.hpp"
#include "transport/protocol/bulk_in.hpp"

namespace weft::detail {

class outbound;

/// The gets, atomics and calls that wait for their answers, which come in any order. Functions
/// that take the peer's input give false if it breaks the protocol.
class requests {
public:
  requests(outbound& out, bulk_in& incoming_bulk, session_host& host) noexcept
      : out_{&out}, incoming_bulk_{&incoming_bulk}, host_{&host} {}

  /// The next add() then allocates nothing.
  void make_room() { entries_.make_room(); }

  /// Gives the request's operation, for the caller to fill in at once.
  [[nodiscard]] operation& add(logged_at place) {
    entries_.push({place, {}});
    ++open_;
    return entries_[entries_.size() - 1].op;
  }

  /// An answer to a request that was given up is ignored.
  [[nodiscard]] bool handle_answer(message_number request, errc status, const_bytes payload);
  [[nodiscard]] bool handle_answer_rendezvous(message_number request, std::uint64_t size);
  void handle_landed(message_number request);

  // For a link that carries requests out by itself.

  [[nodiscard]] bool has_open_get() const noexcept;

  /// Null if it has ended.
  [[nodiscard]] const operation* operation_of(message_number request);

  /// It is under way and must not be done twice, so no later link gets it.
  void make_unrepeatable(message_number atomic);

  /// Ends it without the peer. A get's data is in place, and `found` is an atomic's.
  void carried_out(message_number request, const result<std::uint64_t>& found);

  /// After a link has gone: ends those that were unrepeatable as `outcome_unknown`.
  void fail_unrepeatable();

  /// Finds buffers for the large replies that have waited for one.
  void resume();

  /// As in outbound.
  [[nodiscard]] errc forbidden_gap(time_point now) const;
  [[nodiscard]] time_point expire(time_point now);
  void abort(const error& cause);
  void trim();

  /// Whether a large answer has been announced for it.
  [[nodiscard]] bool has_large_answer(message_number request) {
    const auto* open = find(request);
    return open != nullptr && open->rendezvous_bytes != 0;
  }

  [[nodiscard]] std::size_t size() const noexcept { return open_; }

  [[nodiscard]] bool is_open(message_number request) { return find(request) != nullptr; }
  /// Whether all with lower numbers have ended, but for long-lived calls.
  [[nodiscard]] bool ended_before(message_number number) const noexcept;

private:
  struct entry {
    logged_at place;
    operation op;
    std::uint64_t rendezvous_bytes = 0;
    bool unrepeatable = false;
    bool open = true; ///< One that has ended stays as a hole until those before it have.
  };

  void drop_holes();
  [[nodiscard]] entry* find(message_number request);

  /// Takes it out, with all that the links hold of its memory.
  [[nodiscard]] operation end(entry& ended);

  /// The same for one that the peer has not finished with.
  [[nodiscard]] operation give_up(entry& ended, errc why = errc::none);

  outbound* out_;
  bulk_in* incoming_bulk_;
  session_host* host_;
  fifo<entry> entries_; ///< By number. The first is open.
  fifo<message_number> without_buffer_;
  std::size_t open_ = 0;
};

} // namespace weft::detail
