#pragma once

#include <array>
#include <memory>

#include "base/failure.hpp"
#include "transport/link.hpp"

namespace weft::detail {

/// The handshake's connection, kept open and silent beside an RDMA link. Its end shows a dead or
/// departed peer much sooner than the link would.
class liveness_socket final : io_watcher {
public:
  liveness_socket(std::unique_ptr<stream> connection, const link_context& context)
      : connection_{std::move(connection)},
        owner_{&context.watcher},
        watch_{context.events, connection_->handle(), *this} {}

  /// Empty while it lasts. The link reads what has come before it acts on this.
  [[nodiscard]] const error& fault() const noexcept { return fault_; }

  void halt() noexcept { watch_ = {}; }

private:
  void on_ready() override {
    auto stray = std::array<std::byte, 1>{};
    const auto size = connection_->read(std::array{mutable_bytes{stray}});
    if (size.value_or(1) == 0) {
      return;
    }
    fault_ = size ? error{errc::protocol_error,
                          "the peer sent bytes on the connection after the handshake"}
                  : size.error();
    watch_ = {};
    // In the next turn, when its NIC has handed over what the peer sent last.
    owner_->wake_by(owner_->now() + duration{1});
  }

  std::unique_ptr<stream> connection_;
  waker* owner_;
  error fault_;
  io_watch watch_;
};

} // namespace weft::detail
