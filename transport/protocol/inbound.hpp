#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "base/fifo.hpp"
#include "memreg/shared_region.hpp"
#include "transport/protocol/bulk_in.hpp"
#include "transport/protocol/deferred_in.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/handshake.hpp"
#include "transport/protocol/outbound.hpp"
#include "transport/protocol/range_list.hpp"

namespace weft::detail {

/// The receiving half of a session: delivers the message lane in order, and grants its credit.
///
/// A message is handed over where the link put it. One that has to wait, because delivery is held
/// or a large message is ahead of it, is copied to a backlog that the credit bounds. So the link is
/// always read, and replies, acknowledgements and heartbeats never queue behind messages.
///
/// The order also keeps operations behind the puts before them. Once a put has failed, all that
/// depends on it fails too, until the sender's put-error acknowledgement shows that it knew of the
/// failure. Functions that take the peer's input give false if it breaks the protocol.
class inbound {
public:
  static constexpr auto unlimited_lookahead = ~std::uint64_t{0};

  inbound(std::size_t window_bytes, session_host& host, operation_target& target, outbound& replies,
          bulk_in& incoming_bulk) noexcept
      : host_{&host},
        target_{&target},
        replies_{&replies},
        incoming_bulk_{&incoming_bulk},
        base_window_bytes_{window_bytes},
        window_bytes_{window_bytes},
        backlog_{2 * window_bytes},
        deferred_{target, replies, incoming_bulk} {}

  /// Takes the next frame of the message lane.
  [[nodiscard]] bool handle_message(frame_header header, const std::byte* body) {
    credit_used_ += frame_bytes(header.size);
    ++arrived_;
    if ((header.flags & frame_flag::confirm) != 0) {
      awaited_ = std::max(awaited_, arrived_);
    }
    if (header.type == frame_type::message && credit_used_ <= credit_ && !held_ &&
        backlog_.empty() && !finish_arrived_) [[likely]] {
      const auto outcome = header.flags <= frame_flag::confirm && failed_puts_.empty()
                               ? host_->deliver(header.id, {body, header.size}, nullptr)
                               : serve(header, body);
      if (outcome != errc::would_block) [[likely]] {
        conclude(header, outcome);
        return true;
      }
    }
    return park(header, body);
  }

  /// `why` is `timed_out` or `cancelled`.
  [[nodiscard]] bool handle_cancel(message_number message, errc why);
  void handle_awaited(message_number count) noexcept { awaited_ = std::max(awaited_, count); }

  /// Delivers what has waited for the session itself: for a transfer, or for room to answer.
  void advance();

  /// How much to ask for beyond the large message whose turn it is. More than covers the link's
  /// round trip only takes more of the host's buffers, which then fall out of the cache.
  void set_lookahead(std::uint64_t bytes) noexcept { lookahead_bytes_ = bytes; }
  /// The window that the session began with.
  [[nodiscard]] std::size_t base_window_bytes() const noexcept { return base_window_bytes_; }
  [[nodiscard]] std::size_t window_bytes() const noexcept { return window_bytes_; }

  /// Credit that was granted under a larger window stays good.
  void set_window(std::size_t bytes) noexcept { window_bytes_ = bytes; }

  /// The most memory that the ranges of one transfer may take.
  void set_range_list_limit(std::size_t bytes) noexcept { ranges_.set_limit(bytes); }

  /// Whether this large message is in the lane, and has yet to be given a buffer.
  [[nodiscard]] bool awaits_buffer(message_number message) noexcept;

  /// Whether the link says where loans can be read. If so, a loan waits for handle_loan().
  void expect_loans(bool expected) noexcept { expects_loans_ = expected; }

  /// Without `lent`, the message cannot be read in place, and is fetched as any other.
  [[nodiscard]] bool handle_loan(message_number message, std::optional<borrowed_bytes> lent);

  /// Whether a large message that has yet to be delivered has a buffer for which `test` holds.
  template <class Test>
  [[nodiscard]] bool has_target_buffer(const Test& test) const {
    return std::ranges::any_of(rendezvous_, [&](const rendezvous_request& each) {
      const auto* open = incoming_bulk_->find(each.number);
      return open != nullptr && test(open->target);
    });
  }

  /// The id and size of a large message whose turn is next, if it still needs a buffer.
  /// `is_delivering` says that the caller is in the middle of the message before it.
  [[nodiscard]] std::optional<std::pair<message_id, std::size_t>> next_to_supply(
      bool is_delivering) const {
    const auto next = std::ranges::find(rendezvous_, stage::announced, &rendezvous_request::state);
    if (next == rendezvous_.end() || next->header.kind() != operation_kind::message ||
        (next->header.flags & frame_flag::lent) != 0 ||
        next->number != delivered_ + (is_delivering ? 1 : 0)) {
      return std::nullopt;
    }
    return std::pair{next->header.id, next->size};
  }

  void speak(const negotiated_protocol& agreed) noexcept { protocol_ = agreed; }
  [[nodiscard]] deferred_in& deferred() noexcept { return deferred_; }
  [[nodiscard]] const deferred_in& deferred() const noexcept { return deferred_; }

  /// Takes effect before the next message.
  void hold() noexcept { held_ = true; }

  /// Delivers what has waited for the host. Not from inside the session.
  void resume();

  /// Stops writing to memory that the host has asked back. Those transfers start over at resume().
  void take_back();

  /// Gives memory back if nothing is pending.
  void trim();

  /// Raises the credit to what can be offered now, and gives it.
  [[nodiscard]] std::uint64_t grant_credit() noexcept { return credit_ = available_credit(); }

  [[nodiscard]] std::uint64_t available_credit() const noexcept {
    // A peer that does not take its replies earns no more of them.
    return replies_->has_unlogged_replies() ? credit_
                                            : std::max(credit_, credit_freed_ + window_bytes_);
  }

  [[nodiscard]] message_number arrived() const noexcept { return arrived_; }
  [[nodiscard]] message_number delivered() const noexcept { return delivered_; }
  [[nodiscard]] message_number awaited() const noexcept { return awaited_; }
  [[nodiscard]] std::uint64_t rejections() const noexcept { return rejections_; }
  [[nodiscard]] bool idle() const noexcept { return backlog_.empty(); }

  [[nodiscard]] std::uint64_t backlog_bytes() const noexcept {
    return backlog_.tail() - backlog_.head();
  }
  /// The peer's finish has been delivered.
  [[nodiscard]] bool finished() const noexcept { return finished_; }
  [[nodiscard]] bool leaving() const noexcept { return leaving_; }

private:
  enum class stage : std::uint8_t { announced, supplied, borrowed, deferring, rejected, cancelled };

  struct rendezvous_request {
    message_number number;
    frame_header header;
    std::uint64_t size;
    operation_header_bytes operation_header{};
    stage state = stage::announced;
    errc rejection = errc::none;
    std::optional<borrowed_bytes> lent{};
  };

  [[nodiscard]] arrival arrival_of(const rendezvous_request& large) const noexcept {
    return {large.header, large.number, large.operation_header.bytes(), ranges_.bytes()};
  }

  [[nodiscard]] arrival next_arrival(frame_header header, const std::byte* body) const noexcept {
    return {header, delivered_, {body, header.size}, ranges_.bytes()};
  }

  void conclude(frame_header header, errc outcome) {
    if (outcome != errc::none) [[unlikely]] {
      reject(header, outcome);
    }
    if ((header.flags & frame_flag::transfer) != 0) [[unlikely]] {
      ranges_.clear();
    }
    ++delivered_;
    credit_freed_ += frame_bytes(header.size);
    WEFT_ASSERT(delivered_ <= arrived_ && credit_freed_ <= credit_used_);
  }

  [[nodiscard]] bool park(frame_header header, const std::byte* body);

  // These give `would_block` if it has to wait.
  [[nodiscard]] errc obstacle(frame_header header) const noexcept;
  [[nodiscard]] errc serve(frame_header header, const std::byte* body);
  [[nodiscard]] errc serve_parked(frame_header header, const std::byte* body);
  [[nodiscard]] errc serve_rendezvous();
  [[nodiscard]] errc defer(rendezvous_request& first);
  [[nodiscard]] errc serve_borrowed();
  [[nodiscard]] errc serve_control(frame_header header, const std::byte* body);
  [[nodiscard]] bool make_room_to_park(frame_header header) noexcept;
  [[nodiscard]] rendezvous_request* find_rendezvous(message_number message) noexcept;
  [[nodiscard]] result<data_plan> supply(const rendezvous_request& next);

  void find_buffers();
  void skip(frame_header header);
  void reject(frame_header header, errc why);

  session_host* host_;
  operation_target* target_;
  outbound* replies_;
  bulk_in* incoming_bulk_;
  negotiated_protocol protocol_;
  std::size_t base_window_bytes_;
  std::size_t window_bytes_;
  std::uint64_t lookahead_bytes_ = unlimited_lookahead;
  std::uint64_t credit_ = initial_credit;
  std::uint64_t credit_used_ = 0;
  std::uint64_t credit_freed_ = 0;
  message_number arrived_ = 0;
  message_number delivered_ = 0;
  message_number awaited_ = 0;
  std::uint64_t rejections_ = 0;
  bool expects_loans_ = false;
  bool held_ = false;
  bool out_of_buffers_ = false;
  bool finish_arrived_ = false;
  bool finished_ = false;
  bool leaving_ = false;
  frame_log backlog_;
  std::set<message_number> failed_puts_; ///< Not yet acknowledged.
  /// Small requests in the backlog that were given up, and why.
  std::map<message_number, errc> abandoned_;
  fifo<rendezvous_request> rendezvous_; ///< One for each rendezvous request in the backlog.
  deferred_in deferred_;
  range_list ranges_;
};

} // namespace weft::detail
