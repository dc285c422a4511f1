#pragma once

#include <memory>
#include <vector>

#include "transport/verbs/completions.hpp"
#include "transport/verbs/receive_slots.hpp"
#include "transport/verbs/route.hpp"

namespace weft::detail {

/// Where a datagram goes.
struct ud_destination {
  std::shared_ptr<device> owner;
  std::unique_ptr<ibv_ah, verbs_deleter<ibv_destroy_ah>> handle;
  std::uint32_t queue_pair = 0;
};

/// An unreliable-datagram queue pair with its buffers. Its completion queue has room for every send
/// slot and every receive at once. Shard thread only.
class ud_queue {
public:
  struct datagram {
    std::uint32_t slot;
    const_bytes bytes;
  };

  [[nodiscard]] static result<std::unique_ptr<ud_queue>> create(
      std::shared_ptr<completion_channel> channel, const route& way);

  [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }
  [[nodiscard]] std::size_t max_bytes() const noexcept { return max_bytes_; }
  [[nodiscard]] const completion_source& completions() const noexcept { return completions_; }
  [[nodiscard]] bool can_send() const noexcept {
    return added_ - completed_ < destinations_.size();
  }

  /// Copies both parts. It holds `target` until the device is done with it.
  void send(const std::shared_ptr<const ud_destination>& target, const_bytes header,
            const_bytes payload);
  [[nodiscard]] result<> post();

  /// Adds one batch of what has come to `arrived`, whose slots the caller recycles. True if
  /// anything completed.
  [[nodiscard]] result<bool> collect(std::vector<datagram>& arrived);

  void recycle(std::uint32_t slot) noexcept { slots_.recycle(slot); }
  [[nodiscard]] result<> post_recycled();

private:
  [[nodiscard]] result<> create_pair(const route& way, std::uint32_t receives);

  // Destroyed from the last up: the queue pair first.
  completion_source completions_;
  receive_slots slots_;
  mapping staging_;
  registration staging_region_;
  std::vector<std::shared_ptr<const ud_destination>> destinations_; ///< One for each send slot.
  std::unique_ptr<ibv_qp, verbs_deleter<ibv_destroy_qp>> pair_;

  std::size_t max_bytes_ = 0;
  std::uint32_t inline_bytes_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t completed_ = 0;
  std::vector<chained_send> chain_;
};

} // namespace weft::detail
