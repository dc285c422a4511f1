#pragma once

#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

enum class packet_kind : std::uint8_t {
  credit = 0,
  probe = 1,
  frames = 2,
  exposure = 3,
  read_done = 4,
  key_request = 5,
  key_grant = 6,
  key_recall = 7,
  key_return = 8,
  surrender = 9,
};

/// A packet's immediate value.
struct packet_label {
  packet_kind kind : 7 = packet_kind::credit;
  bool starved : 1 = false; ///< The sender has used up its credit, and asks for more.
  std::uint8_t credit = 0;
  std::uint16_t count = 0; ///< For frames, the bytes left out behind. For surrender, the credits.
};

/// The packets of a link, under credit: none is sent unless the peer has a receive posted for it.
///
/// Each side begins with an SRQ share's reserve. One that runs out says so and is lent spare
/// receives, which it surrenders when it has been idle. The last credit is kept for giving credit,
/// so two full sides cannot deadlock.
class packet_lane {
public:
  /// Send slots that packets leave to the reads, binds and invalidations, which never wait for one.
  static constexpr std::size_t reserved_slots = 56;

  explicit packet_lane(queue_pair& pair) noexcept : pair_{&pair} {}

  /// Whether send_frames() may be called. What was queued goes first.
  [[nodiscard]] bool can_send_frames() const noexcept { return queued_.empty() && can_send(); }

  /// Sends `copied`, then `from_log`, as one packet. Either may be empty.
  void send_frames(const_bytes copied, const_bytes from_log, std::size_t left_out, work purpose);

  template <class Body>
  void queue(packet_kind kind, const Body& body) {
    static_assert(sizeof body <= sizeof(queued_packet::bytes));
    auto packet = queued_packet{kind, sizeof body};
    store(packet.bytes.data(), body);
    queued_.push(packet);
  }

  [[nodiscard]] std::size_t queued() const noexcept { return queued_.size(); }

  void send_queued(work purpose);

  /// Tells the peer of its credit, if it is short and no packet has done so.
  void give_credit(work purpose);

  /// Calls `take` with the label and the bytes of the oldest packet. False if there is none.
  template <class Take>
  [[nodiscard]] result<bool> receive(const Take& take) {
    const auto next = pair_->next_received();
    if (!next) {
      return false;
    }
    const auto slot = slot_guard{*this, next->slot};
    const auto label = std::bit_cast<packet_label>(next->immediate);
    return account_for(label).map([&] {
      if (label.kind != packet_kind::credit && label.kind != packet_kind::surrender) {
        take(label, pair_->group().slots().at(next->slot).first(next->size));
      }
      return true;
    });
  }

  /// The link is idle.
  void surrender_spare_credit();

  /// Gives the group its spare receives back. The queue pair is destroyed.
  void close() noexcept;

private:
  struct queued_packet {
    packet_kind kind;
    std::size_t size;
    std::array<std::byte, 96> bytes{};
  };

  struct slot_guard {
    ~slot_guard() {
      lane.pair_->group().slots().recycle(slot);
      --lane.peer_holds_;
    }

    packet_lane& lane;
    std::uint32_t slot;
  };

  [[nodiscard]] bool has_slot() const noexcept { return pair_->free_slots() > reserved_slots; }
  [[nodiscard]] bool can_send() const noexcept { return credit_ > 1 && has_slot(); }
  [[nodiscard]] result<> account_for(packet_label label);
  [[nodiscard]] std::uint32_t credit_to_give();
  void set_busy(bool busy) noexcept;
  void send(packet_label label, const_bytes copied, const_bytes from_log, work purpose);

  queue_pair* pair_;
  std::uint32_t credit_ = queue_group::reserve;
  std::uint32_t peer_holds_ = queue_group::reserve; ///< With those used and not yet recycled.
  std::uint32_t share_ = 0;                         ///< Of the group's spare receives.
  bool busy_ = false;                               ///< The peer has asked for a share.
  fifo<queued_packet> queued_;
};

} // namespace weft::detail
