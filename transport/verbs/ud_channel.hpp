#pragma once

#include <algorithm>
#include <unordered_map>

#include "base/fifo.hpp"
#include "base/slow_call.hpp"
#include "transport/datagram_link.hpp"
#include "transport/verbs/route.hpp"
#include "transport/verbs/ud_queue.hpp"

namespace weft::detail {

class ud_channel;

/// The one queue pair of a NIC, and the links that share it. They are called by name, because one
/// link's owner may destroy another.
struct ud_endpoint {
  std::unique_ptr<ud_queue> queue;
  std::unordered_map<std::uint64_t, ud_channel*> channels{};
  fifo<std::uint64_t> with_mail{};
  fifo<std::uint64_t> waiting_for_room{};
  error fault{}; ///< The queue pair has failed.
};

/// One link's share of that queue pair.
class ud_channel final : public datagram_channel {
public:
  ud_channel(std::shared_ptr<ud_endpoint> endpoint, const route& way);

  ~ud_channel() override;

  [[nodiscard]] const route& way() const noexcept { return route_; }
  [[nodiscard]] std::size_t max_bytes() const noexcept override { return max_bytes_; }

  [[nodiscard]] std::string describe() const override;

  result<> join(std::string_view description) override;
  result<bool> finish_joining(waker& clock) override;
  [[nodiscard]] bool is_joining() const noexcept override { return joining_.has_value(); }

  void report_to(io_watcher* listener) noexcept override { listener_ = listener; }

  bool can_send() override;

  void send(datagram_header header, const_bytes payload) override;

  result<> post() override;

  std::optional<const_bytes> receive() override;

  /// False if nobody would read it.
  [[nodiscard]] bool deliver(const ud_queue::datagram& arrived);

  void wake(bool for_room);

private:
  std::shared_ptr<ud_endpoint> endpoint_;
  route route_;
  std::uint64_t name_ = 0;
  std::size_t max_bytes_ =
      std::min(endpoint_->queue->max_bytes(), mtu_bytes(route_.attributes.active_mtu));
  std::shared_ptr<const ud_destination> peer_;
  std::optional<slow_call> joining_; ///< Makes the handle in `peer_`.
  std::uint64_t peer_name_ = 0;
  io_watcher* listener_ = nullptr;
  fifo<ud_queue::datagram> mail_;
  std::optional<std::uint32_t> being_read_;
  bool waits_for_room_ = false;
};

} // namespace weft::detail
