#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "memreg/mapping.hpp"
#include "transport/reactor.hpp"
#include "transport/verbs/device.hpp"

namespace weft::detail {

/// What the two ends of a queue pair tell each other.
struct queue_pair_description {
  rdma_address address;
  std::uint32_t first_sequence = 0;
  std::uint8_t mtu = 0; ///< An ibv_mtu.
  std::uint8_t reads_served = 0;
  std::uint8_t link_layer = 0;
  bool has_windows = false;

  void fields(auto& archive) {
    address.fields(archive);
    archive(first_sequence, mtu, reads_served, link_layer, has_windows);
  }
};

enum class packet_kind : std::uint8_t { credit, probe, frames, exposure, read_done };

/// A reliable-connected queue pair that cannot be overrun.
///
/// It keeps three accounts. Peer credit counts the receives that the peer has posted, so no send
/// meets "receiver not ready". Send slots count work requests until their completions are polled.
/// The completion queue has room for every send slot and every receive at once, which is also what
/// a flush after an error can produce.
class queue_pair {
public:
  static constexpr std::size_t packet_bytes = std::size_t{16} << 10U;
  static constexpr std::size_t max_copied_bytes = 512;

  struct event {
    enum class type : std::uint8_t { received, sent, read } what;
    packet_kind kind{};                         ///< If received.
    const_bytes packet{};                       ///< If received. Valid until recycle().
    std::uint64_t tag = 0;                      ///< If sent.
    std::optional<std::uint32_t> invalidated{}; ///< The window that a "read done" has closed.
  };

  /// It also makes and registers `log_bytes` of memory, from which sends need no copy.
  [[nodiscard]] static result<std::unique_ptr<queue_pair>> create(std::shared_ptr<device> owner,
                                                                  const route& way,
                                                                  std::size_t log_bytes);

  [[nodiscard]] queue_pair_description describe() const;
  [[nodiscard]] result<> connect(const queue_pair_description& peer);

  [[nodiscard]] device& owner() const noexcept { return *device_; }
  [[nodiscard]] mapping log_memory() const noexcept { return log_; }
  [[nodiscard]] bool in_log(const_bytes range) const noexcept;
  [[nodiscard]] std::size_t max_read_bytes() const noexcept { return route_.attributes.max_msg_sz; }

  /// The last credit is kept for returning credit, so that two full sides cannot deadlock.
  [[nodiscard]] bool can_send() const noexcept { return peer_credit_ > 1 && can_read(); }
  [[nodiscard]] bool can_read() const noexcept { return posted_ - completed_ < send_slots; }
  [[nodiscard]] bool can_bind_and_send() const noexcept {
    return can_send() && posted_ - completed_ + 1 < send_slots;
  }
  [[nodiscard]] bool can_use_windows() const noexcept { return windows_agreed_; }
  [[nodiscard]] bool idle() const noexcept { return posted_ == completed_; }

  /// Sends `copied`, then `from_log`, as one packet. Either may be empty.
  [[nodiscard]] result<> send(packet_kind kind, const_bytes copied, const_bytes from_log = {},
                              std::uint64_t tag = 0);

  /// A "read done" that closes the peer's window as it arrives.
  [[nodiscard]] result<> send_invalidation(std::uint32_t key);

  /// Opens `range` to the peer for reading, under a new `window.rkey` that a later send may tell.
  [[nodiscard]] result<> bind(ibv_mw& window, ibv_mr& region, const_bytes range);

  [[nodiscard]] result<> read(mutable_bytes into, const ibv_mr& region,
                              std::uint64_t remote_address, std::uint32_t key);

  /// Tells the peer of recycled receives, if no packet has done so for long.
  [[nodiscard]] result<> return_credit();

  [[nodiscard]] result<std::optional<event>> next_event();

  /// Posts the oldest received packet's buffer again.
  [[nodiscard]] result<> recycle();

  /// Readable after arm(), at the next completion, until acknowledge().
  [[nodiscard]] io_handle handle() const noexcept { return io_handle{channel_->fd}; }
  [[nodiscard]] result<> arm();
  void acknowledge() noexcept;

  /// When this returns, the NIC touches no memory for this queue pair.
  void destroy() noexcept { pair_.reset(); }

private:
  static constexpr std::uint32_t receive_slots = 32;
  static constexpr std::uint32_t send_slots = 64;

  struct posted_work {
    event::type what = event::type::sent;
    std::uint64_t tag = 0;
  };

  [[nodiscard]] result<> create_queues();
  [[nodiscard]] result<> register_buffers(std::size_t log_bytes);
  [[nodiscard]] result<> post_receive();
  [[nodiscard]] result<> post(ibv_send_wr& request, posted_work work);
  [[nodiscard]] result<> modify(ibv_qp_attr attributes, int mask);
  [[nodiscard]] std::byte* receive_slot(std::uint64_t count) const noexcept;

  // Destroyed from the last up: the queue pair first, the device last.
  std::shared_ptr<device> device_;
  route route_;
  mapping slots_;
  mapping log_;
  registration slots_region_;
  registration log_region_;
  std::unique_ptr<ibv_comp_channel, verbs_deleter<ibv_destroy_comp_channel>> channel_;
  std::unique_ptr<ibv_cq, verbs_deleter<ibv_destroy_cq>> completions_;
  std::unique_ptr<ibv_qp, verbs_deleter<ibv_destroy_qp>> pair_;

  bool windows_agreed_ = false;
  std::uint32_t first_sequence_ = 0;
  std::uint32_t peer_credit_ = receive_slots;
  std::uint32_t credit_owed_ = 0;
  std::uint64_t receives_posted_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::array<posted_work, send_slots> work_{}; ///< A send queue completes in order.
};

} // namespace weft::detail
