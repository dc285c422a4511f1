#pragma once

#include <array>
#include <memory>

#include "base/fork.hpp"
#include "transport/link.hpp"
#include "transport/verbs/device.hpp"

namespace weft::detail {

/// Where a sleeping NIC hears of completions on any of its queues. Shard thread only.
class completion_channel {
public:
  [[nodiscard]] static result<std::shared_ptr<completion_channel>> open(
      std::shared_ptr<device> owner, nic_host& host);

  [[nodiscard]] device& owner() const noexcept { return *device_; }
  [[nodiscard]] ibv_comp_channel* get() const noexcept { return channel_.get(); }

  /// Makes it unreadable again.
  void acknowledge() noexcept;

  void expect_input() const {
    if (host_ != nullptr) {
      host_->expect_input();
    }
  }

  /// The NIC's actor is going. Its links may outlast it by a turn.
  void abandon() noexcept;

private:
  std::shared_ptr<device> device_;
  std::unique_ptr<ibv_comp_channel, verbs_deleter<ibv_destroy_comp_channel>> channel_;
  closed_in_children file_;
  nic_host* host_ = nullptr;
  io_watch watch_;
};

/// A device's completion queue. Its owner never has more work outstanding than it has entries.
class completion_source {
public:
  [[nodiscard]] result<> create(std::shared_ptr<completion_channel> channel, std::size_t entries);

  [[nodiscard]] ibv_cq* get() const noexcept { return queue_.get(); }
  [[nodiscard]] completion_channel& channel() const noexcept { return *channel_; }

  /// Gives `take` one batch. True if there was one.
  template <class Take>
  [[nodiscard]] result<bool> poll(const Take& take) {
    std::array<ibv_wc, 32> batch; // NOLINT(*-member-init): the device fills what is read.
    const int count = ::ibv_poll_cq(get(), batch.size(), batch.data());
    if (count < 0) {
      return fail(errc::link_lost, "RDMA: ibv_poll_cq failed");
    }
    for (const auto& each : std::span{batch}.first(static_cast<std::size_t>(count))) {
      take(each);
    }
    return count != 0;
  }

  /// Has the next completion make the channel readable.
  [[nodiscard]] result<> arm() const {
    return check_verb(::ibv_req_notify_cq(get(), 0), "ibv_req_notify_cq");
  }

private:
  std::shared_ptr<completion_channel> channel_;
  std::unique_ptr<ibv_cq, verbs_deleter<ibv_destroy_cq>> queue_;
};

} // namespace weft::detail
