#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/secret.hpp"
#include "transport/verbs/queue_group.hpp"
#include "transport/verbs/route.hpp"

namespace weft::detail {

/// A place in a peer's memory.
struct remote_place {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

/// What the two ends of a queue pair tell each other.
struct queue_pair_description {
  rdma_address address;
  std::uint32_t first_sequence = 0;
  std::uint8_t mtu = 0; ///< An ibv_mtu.
  std::uint8_t reads_served = 0;
  std::uint8_t link_layer = 0;
  remote_place zeros{}; ///< See queue_pair::write.

  void fields(auto& archive) {
    address.fields(archive);
    archive(first_sequence, mtu, reads_served, link_layer, zeros.address, zeros.key);
  }
};

/// Who is to hear that a work request has completed.
struct work {
  enum class owner : std::uint8_t {
    nobody, ///< It is signalled only now and then, to free its slot.
    drain,  ///< Nobody, but it is signalled.
    replay,
    rendezvous_source,
    reader,
    lender,
    access,
  };

  owner whose = owner::nobody;
  std::uint64_t tag = 0;
};

/// A reliable-connected queue pair. Work requests gather in a chain until post(), and each holds a
/// send slot until it, or a signalled one behind it, has been taken from next_finished().
class queue_pair {
public:
  /// What each send slot has of registered memory.
  static constexpr std::size_t staging_bytes = 320;

  struct received {
    std::uint32_t slot;
    std::uint32_t size;
    std::uint32_t immediate;
  };

  /// Needs an SRQ share in the group. It holds `loan` until it is destroyed. In a group that is
  /// protection::apart it takes only sends.
  [[nodiscard]] static result<std::unique_ptr<queue_pair>> create(
      std::shared_ptr<queue_group> group, const route& way, std::shared_ptr<void> loan);

  queue_pair(std::shared_ptr<queue_group> group, const route& way, std::shared_ptr<void> loan);
  queue_pair(const queue_pair&) = delete;
  queue_pair& operator=(const queue_pair&) = delete;
  ~queue_pair() { destroy(); }

  [[nodiscard]] queue_pair_description describe() const;
  [[nodiscard]] const route& way() const noexcept { return route_; }
  /// Gives the step that connects it, for any thread to take. On RoCE that waits up to a second for
  /// the neighbour's MAC address. Until the step is destroyed, this may only be destroyed too.
  [[nodiscard]] result<std::function<result<>()>> prepare_to_connect(
      const queue_pair_description& peer);

  [[nodiscard]] const link_depth& peer_depth() const noexcept { return peer_depth_; }
  void set_peer_depth(const link_depth& depth) noexcept { peer_depth_ = depth; }

  /// Makes and registers the staging slots and `log_bytes` for a log, unless it has them.
  [[nodiscard]] result<mapping> provide_log(std::size_t log_bytes);
  [[nodiscard]] ibv_mr& log_region() const noexcept { return *log_region_; }
  [[nodiscard]] bool in_log(const_bytes range) const noexcept {
    return address_range::of({log_.get(), log_region_->length}).contains(address_range::of(range));
  }

  /// Registers a copy that lasts as long as the queue pair, which may send it again at any time.
  [[nodiscard]] result<ibv_sge> keep_token(const secret& token);
  /// That of the next work request.
  [[nodiscard]] mutable_bytes staging() const noexcept;

  [[nodiscard]] queue_group& group() const noexcept { return *group_; }
  [[nodiscard]] device& owner() const noexcept { return group_->owner(); }
  [[nodiscard]] std::size_t max_transfer_bytes() const noexcept {
    return route_.attributes.max_msg_sz;
  }
  [[nodiscard]] std::size_t free_slots() const noexcept {
    return queue_group::send_slots - (added_ - completed_);
  }
  [[nodiscard]] bool idle() const noexcept { return added_ == completed_; }

  // Each of these needs a free slot. No element is empty: a card reads that as 2 GiB.

  void send(std::span<const ibv_sge> parts, std::uint32_t immediate, work purpose);
  void read(const ibv_sge& into, remote_place source, work purpose);

  /// A write is acknowledged when the peer's NIC has it, which may be before its memory does. Only
  /// what follows on this queue pair is sure to see it, unless it is `pushed` there by a read,
  /// which takes a second slot.
  void write(const ibv_sge& from, remote_place target, bool pushed, work purpose);

  /// With `expected` it is a compare-and-swap, and otherwise an add.
  void atomic(const ibv_sge& found, remote_place target, std::uint64_t operand,
              std::optional<std::uint64_t> expected, work purpose);

  /// Opens `range` to the peer, and gives the new key. Until post(), `window` must stay.
  std::uint32_t bind(ibv_mw& window, ibv_mr& region, const_bytes range, unsigned access,
                     work purpose);
  void invalidate(std::uint32_t key, work purpose);

  [[nodiscard]] result<> post() { return chain_.empty() ? result<>{} : post_chain(); }

  /// `listener` is told when there is something for the next three.
  void report_to(io_watcher& listener) noexcept { listener_ = &listener; }

  [[nodiscard]] std::optional<work> next_finished() {
    if (finished_.empty()) {
      return std::nullopt;
    }
    completed_ = finished_.pop() + 1;
    return work_[(completed_ - 1) % queue_group::send_slots];
  }

  /// The caller recycles its slot.
  [[nodiscard]] std::optional<received> next_received() {
    return received_.empty() ? std::nullopt : std::optional{received_.pop()};
  }

  /// Empty while it works.
  [[nodiscard]] const error& fault() const noexcept { return fault_; }

  /// The work request that the peer's NIC turned down, if that was the fault.
  [[nodiscard]] std::optional<work> refused() const noexcept { return refused_; }

  // For its group and its NIC.
  void take(const ibv_wc& done);
  void wake();
  void fail_with(std::string_view why);

  /// The NIC stops serving the peer, silently. Windows may be closed after this, and not before:
  /// the peer would take its work for refused, and not for lost.
  void stop() noexcept;

  /// When this returns, the NIC touches no memory for this queue pair.
  void destroy() noexcept;

private:
  ibv_send_wr& add(ibv_wr_opcode opcode, std::span<const ibv_sge> parts, work purpose);
  [[nodiscard]] result<> post_chain();
  void collect_all() noexcept;
  void note_news();

  // Destroyed from the last up: the queue pair first, its group last.
  std::shared_ptr<queue_group> group_;
  std::shared_ptr<void> loan_;
  route route_;
  mapping log_;
  registration log_region_;
  mapping token_;
  registration token_region_;
  std::shared_ptr<ibv_qp> pair_; ///< Shared with the step that connects it. It keeps the group.

  std::uint32_t first_sequence_;
  std::uint32_t inline_bytes_ = 0;
  remote_place peer_zeros_;
  link_depth peer_depth_ = link_depth::first();
  bool connected_ = false;
  bool stopped_ = false;
  bool wake_due_ = false;
  io_watcher* listener_ = nullptr;

  std::uint64_t added_ = 0;
  std::uint64_t signalled_ = 0; ///< The count up to the last signalled one.
  std::uint64_t completed_ = 0;
  std::array<work, queue_group::send_slots> work_{};
  std::vector<chained_send> chain_;
  fifo<std::uint64_t> finished_;
  fifo<received> received_;
  error fault_;
  std::optional<work> refused_;
};

} // namespace weft::detail
