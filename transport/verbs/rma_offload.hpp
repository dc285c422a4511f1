#pragma once

#include <boost/container/small_vector.hpp>

#include "transport/protocol/session.hpp"
#include "transport/verbs/fragment.hpp"
#include "transport/verbs/key_ring.hpp"

namespace weft::detail {

/// The initiator's side of one-sided access: carries puts, gets and NIC atomics out by RDMA.
///
/// Each is a frame in the log like any other. This reads ahead of the link, and where it has the
/// keys it does the work while the frame, and so all behind it, is held back. The frame then goes
/// as an RMA notification. So nothing overtakes a put on any rail, and if the link fails first the
/// frame is still there for the next one, whatever its transport. A frame that a link may have sent
/// is never carried out here, and one that cannot be is left to the target, which then gives the
/// verdict.
class verbs_rma_offload final : public rma_offload {
public:
  verbs_rma_offload(session& source, const rail_list& rails, packet_lane& lane,
                    domain_memory memory, const waker& clock);

  [[nodiscard]] bool holds(message_number operation) const noexcept override;

  [[nodiscard]] log_position held_from() const noexcept override {
    return jobs_.empty() ? next_.position : jobs_.begin()->place.position;
  }

  /// Starts what it can of the frames that were published. It completes nothing.
  void advance() {
    if (next_.position != out_->log().tail() || !is_quiet()) {
      start_work();
    }
  }
  [[nodiscard]] bool is_quiet() const noexcept { return jobs_.empty() && !keys_.owes_returns(); }

  /// A fragment has completed, and maybe operations with it.
  void finish(std::uint64_t tag);

  /// The peer's NIC has refused a fragment: drops the link and fails that one operation.
  void refuse(std::uint64_t tag, const error& why);

  /// False if the peer has broken the protocol.
  [[nodiscard]] bool take_grant(const key_grant& grant) {
    return keys_.take_grant(grant, rails_->size());
  }
  [[nodiscard]] bool take_recall(const key_name& name);

  /// The stretches of the log, in order, that need not be sent: the payloads of RMA notifications.
  [[nodiscard]] fifo<const_bytes>& spent() noexcept { return spent_; }

  /// After the queue pairs are destroyed.
  void release() noexcept;

private:
  enum class plan : std::uint8_t { carry_out, leave_to_target, wait };

  struct part {
    std::shared_ptr<const key_ring::key> key;
    std::uint64_t address;
    std::uint64_t length;
  };

  struct job {
    logged_at place;
    operation_kind kind;
    scattered<const_bytes> local{};
    boost::container::small_vector<part, 1> unposted{}; ///< The last comes first.
    std::uint64_t posted_bytes = 0;
    std::size_t fragments_open = 0;
    std::uint64_t found = 0;
    bool handed_over = false;
  };

  struct fragment {
    std::uint64_t job = 0;
    std::size_t rail = 0;
    const_bytes local{};
    const_bytes staged{};                       ///< Where a small read lands first.
    std::shared_ptr<const key_ring::key> key{}; ///< Null once it has completed.
    std::optional<fragment_memory> memory{};
    time_point posted_at{};
  };

  void start_work();
  [[nodiscard]] arrival frame_of(logged_at place) const noexcept;
  [[nodiscard]] plan consider(const arrival& frame);
  [[nodiscard]] bool is_its_turn(const arrival& frame) const;
  [[nodiscard]] plan find_keys(job& made, const operation_header& opened, bool is_transfer);
  void make_way_for(frame_header header);
  void hand_over(job& given);
  /// The rail that would be done first, with what it has and a fragment of those bytes.
  [[nodiscard]] std::size_t soonest_rail(std::size_t bytes) const noexcept;
  [[nodiscard]] double load_of(std::size_t rail) const noexcept {
    return static_cast<double>(bytes_in_flight_[rail]) / balance_.share(rail);
  }
  [[nodiscard]] bool post_fragment(job& next);
  [[nodiscard]] bool post_atomic(job& next);
  void drop_handed_over();
  void conclude_oldest();

  session* session_;
  outbound* out_;
  const rail_list* rails_;
  domain_memory memory_;
  const waker* clock_;
  rail_balance balance_;
  rail_stopwatch stopwatch_;
  key_ring keys_;

  logged_at next_;              ///< The first frame that has not been looked at.
  bool passive_;                ///< The session was closing when the link came.
  message_number target_puts_;  ///< The puts that were left to the target all come before this.
  message_number own_puts_ = 0; ///< The same for those among the jobs.

  fifo<job> jobs_;
  std::uint64_t jobs_retired_ = 0;
  std::uint64_t jobs_posted_ = 0;
  std::uint64_t unposted_bytes_ = 0;
  fifo<fragment> fragments_;
  std::uint64_t fragments_retired_ = 0;
  std::array<std::size_t, max_rails> bytes_in_flight_{};
  fifo<const_bytes> spent_;
};

} // namespace weft::detail
