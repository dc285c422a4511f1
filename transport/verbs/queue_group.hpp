#pragma once

#include <memory>
#include <unordered_map>

#include "base/fifo.hpp"
#include "transport/verbs/completions.hpp"
#include "transport/verbs/receive_slots.hpp"

namespace weft::detail {

class queue_pair;

/// How much a peer takes at a time. Each end of a link tells the other in the handshake.
struct link_depth {
  /// That of release 0.1, which does not tell.
  [[nodiscard]] static constexpr link_depth first() noexcept { return {64, 2}; }
  [[nodiscard]] static constexpr link_depth deepest() noexcept { return {192, 8}; }

  std::uint32_t credits;
  std::uint32_t fragments; ///< Exposed on each rail.
};

/// The completion queue and the receive queue that several of a NIC's queue pairs share.
///
/// Each queue pair has an SRQ share: a reserve of receives, and an entry in the completion queue
/// for every one of its send slots, which is what a flush after an error can produce. Spare
/// receives go to those that are busy. So the credit that peers hold never totals more than the
/// receives that are posted, and an idle peer costs only its reserve. Shard thread only.
///
/// On a device without shared receive queues, a group has one member in its life, whose own queue
/// gets the receives.
class queue_group {
public:
  static constexpr std::size_t packet_bytes = 4096;
  static constexpr std::uint32_t send_slots = 256;
  static constexpr std::uint32_t reserve = 4;

  /// It has fewer SRQ shares if the device's limits require that.
  [[nodiscard]] static result<std::shared_ptr<queue_group>> create(
      std::shared_ptr<completion_channel> channel, std::size_t srq_shares,
      protection domain = protection::shared);

  [[nodiscard]] device& owner() const noexcept { return completions_.channel().owner(); }
  [[nodiscard]] const completion_source& completions() const noexcept { return completions_; }
  [[nodiscard]] protection domain() const noexcept { return domain_; }
  [[nodiscard]] std::uint32_t receives() const noexcept {
    return static_cast<std::uint32_t>(srq_shares_) * reserve + spare_;
  }
  /// Null on a device without.
  [[nodiscard]] ibv_srq* receive_queue() const noexcept { return queue_.get(); }

  /// A packet's worth of zeros that any peer may read.
  [[nodiscard]] ibv_mr& zeros() const noexcept { return *zeros_region_; }

  [[nodiscard]] bool has_srq_share() const noexcept {
    return (members_.size() + 1) * reserve + maybe_lost_ <= srq_shares_ * reserve;
  }

  [[nodiscard]] const std::unordered_map<std::uint32_t, queue_pair*>& members() const noexcept {
    return members_;
  }

  void join(ibv_qp& pair, queue_pair& member) {
    members_.emplace(pair.qp_num, &member);
    sole_pair_ = queue_ ? nullptr : &pair;
  }
  /// Its queue pair is about to be destroyed.
  void stop_posting_to_member() noexcept { sole_pair_ = nullptr; }
  void leave(std::uint32_t number, bool was_connected) noexcept;

  /// Moves a member's share of the spare receives towards a fair one, and gives it. It is never
  /// below `in_use`, nor takes the member past `max_credits`.
  [[nodiscard]] std::uint32_t reshare(std::uint32_t held, std::uint32_t in_use, bool busy,
                                      std::uint32_t max_credits) noexcept;

  [[nodiscard]] bool is_waking() const noexcept { return is_waking_; }

  void count_busy(int change) noexcept { busy_members_ += change; }

  /// Hands one batch of completions to the members. True if there was one.
  [[nodiscard]] result<bool> collect();

  /// Tells the members' owners of what they were handed. True if there were any.
  bool wake_members();

  void wake_later(std::uint32_t number) { ready_.push(number); }

  [[nodiscard]] receive_slots& slots() noexcept { return slots_; }
  /// Receives go back in chains. Meanwhile spare ones that nobody has been lent stand in for them.
  [[nodiscard]] bool must_post() const noexcept {
    return slots_.recycled() > std::min(unshared_, 15U);
  }
  [[nodiscard]] [[gnu::noinline]] result<> post_recycled() {
    return slots_.post_recycled([this](ibv_recv_wr* first, ibv_recv_wr** refused) {
      return queue_                  ? ::ibv_post_srq_recv(queue_.get(), first, refused)
             : sole_pair_ != nullptr ? ::ibv_post_recv(sole_pair_, first, refused)
                                     : 0;
    });
  }

private:
  completion_source completions_;
  receive_slots slots_;
  mapping zeros_;
  registration zeros_region_;
  std::unique_ptr<ibv_srq, verbs_deleter<ibv_destroy_srq>> queue_;

  ibv_qp* sole_pair_ = nullptr; ///< Without an SRQ, while it is a member.
  protection domain_ = protection::shared;
  std::uint32_t max_extra_ = 0; ///< The most spare receives that one member gets.
  std::size_t srq_shares_ = 0;
  std::size_t maybe_lost_ = 0;
  bool is_waking_ = false;
  std::uint32_t spare_ = 0;
  std::uint32_t unshared_ = 0; ///< Of the spare ones.
  int busy_members_ = 0;
  std::unordered_map<std::uint32_t, queue_pair*> members_;
  fifo<std::uint32_t> ready_;
};

} // namespace weft::detail
