#pragma once

#include <cstddef>
#include <map>
#include <set>

#include "transport/protocol/bulk_in.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

/// The peer's large messages that have left the message lane without their data, because no receive
/// was there for them. Each stays at its sender until the host has a buffer for it, and then ends
/// with a `resolution` frame. A loan that the host holds past its handler is one of these too.
class deferred_in {
public:
  /// The rest of those that have a buffer wait, so that a link's look-ups stay short.
  static constexpr std::size_t max_transfers = 8;

  deferred_in(operation_target& target, outbound& replies, bulk_in& incoming_bulk) noexcept
      : target_{&target}, replies_{&replies}, incoming_bulk_{&incoming_bulk} {}

  /// Tells the sender, in the order of the message lane.
  void add(message_number message);

  /// Has the data fetched into `target`. Does nothing if the sender has cancelled the message.
  void fetch(message_number message, target_buffer target);

  /// Ends it without its data. The sender gets `outcome`.
  void resolve(message_number message, errc outcome);

  /// All of its data has come.
  void handle_landed(message_number message);

  /// Its sender has given it up. False if that breaks the protocol.
  [[nodiscard]] bool handle_cancel(message_number message);

  /// Gives its buffer back, if the host has asked for that. It may be fetched again.
  void take_back(message_number message);

  [[nodiscard]] bool contains(message_number message) const { return open_.contains(message); }
  [[nodiscard]] bool empty() const noexcept { return open_.empty(); }
  [[nodiscard]] bool is_fetching() const noexcept { return transfers_ != 0; }

private:
  /// `again` is as for bulk_in::remove.
  void stop_fetching(message_number message, bool again);
  void start_transfers();

  operation_target* target_;
  outbound* replies_;
  bulk_in* incoming_bulk_;
  std::set<message_number> open_;
  std::map<message_number, target_buffer> waiting_; ///< For their turn among the transfers.
  std::size_t transfers_ = 0;
};

} // namespace weft::detail
