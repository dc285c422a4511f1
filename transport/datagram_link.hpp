#pragma once

#include "transport/link.hpp"
#include "transport/protocol/datagram_stream.hpp"

namespace weft::detail {

/// One link's share of a NIC that sends datagrams to many peers. Shard thread only.
class datagram_channel : public interface {
public:
  [[nodiscard]] virtual std::string describe() const = 0;
  [[nodiscard]] virtual result<> join(std::string_view description) = 0;

  /// After join(), for a channel that has a slow step to take. True once it has, and otherwise it
  /// has `clock` wake the caller to ask again.
  [[nodiscard]] virtual result<bool> finish_joining(waker& /*clock*/) { return true; }
  [[nodiscard]] virtual bool is_joining() const noexcept { return false; }

  /// The most that both ends can take, with the header. After join().
  [[nodiscard]] virtual std::size_t max_bytes() const noexcept = 0;

  /// `listener` is told when datagrams have come, and when there is room after can_send() said no.
  virtual void report_to(io_watcher* listener) noexcept = 0;

  [[nodiscard]] virtual bool can_send() = 0;

  /// Fills in the peer's channel. The datagram may be held until post().
  virtual void send(datagram_header header, const_bytes payload) = 0;
  [[nodiscard]] virtual result<> post() = 0;

  /// The oldest datagram, at least a header long and aligned to 8. Valid until the next call.
  [[nodiscard]] virtual std::optional<const_bytes> receive() = 0;
};

/// The set-up of a link that makes a reliable stream of a channel's datagrams.
[[nodiscard]] std::unique_ptr<link_setup> make_datagram_setup(
    std::unique_ptr<datagram_channel> channel, const link_request& request);

} // namespace weft::detail
