#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <weft/transport.hpp>

#include "base/secret.hpp"
#include "memreg/mapping.hpp"
#include "transport/network.hpp"
#include "transport/protocol/role.hpp"

namespace weft::detail {

class pinner;
class region_table;
class registration_cache;
class session;
class tls_session;

/// The most ports that one link uses.
inline constexpr std::size_t max_rails = 4;

/// Where a domain's links find memory that is ready for a transfer.
struct domain_memory {
  std::shared_ptr<region_table> regions;
  std::shared_ptr<registration_cache> cache; ///< Set if the domain has a device that pins.
};

/// A way to move one session's frames. It reports trouble with session::break_link, and after that
/// gets only halt() and its destructor. Shard thread only.
class link : public interface {
public:
  /// Unpublished log bytes at which a batch goes without waiting for the end of the turn.
  [[nodiscard]] virtual std::size_t batch_bytes() const noexcept = 0;

  /// One of its handles is ready.
  virtual void on_ready() = 0;

  /// Gives the session what has come. True if anything happened. A link that its NIC polls for
  /// needs none of this, arm() and begin_polling().
  virtual bool poll() { return false; }

  /// Sends what the session has, as far as there is room.
  virtual void flush() = 0;

  /// The same in the middle of a turn, even inside poll(). A flush() follows, and may be left work.
  virtual void send_batch() { flush(); }

  /// May precede send_batch(). A peer that reads the log in place then sees the frames before the
  /// bookkeeping is done, and cannot take their cache line back between the body and the header.
  virtual void publish() noexcept {}

  /// Has further input make a handle ready. The caller polls once more before it sleeps.
  virtual void arm() {}

  /// Input is likely. True if the shard should poll() from now until arm(), and need not be woken.
  [[nodiscard]] virtual bool begin_polling() { return false; }

  /// After a begin_polling() that said true. Another thread sleeps in the reactor, and input should
  /// not wake it until arm().
  virtual void leave_reactor() {}

  /// Whether what was flushed would still reach the peer if the link were destroyed now.
  [[nodiscard]] virtual bool drained() const noexcept = 0;

  /// Stops touching the session's and the host's memory, at once. It may be inside poll().
  virtual void halt() noexcept = 0;

  /// Gives back memory that an idle link does not need.
  virtual void trim() {}

  /// Lets go of regions that have been closed. Called now and then, also while the link is busy.
  virtual void forget_closed_regions() {}

  /// The host has revoked memory. The link recalls the keys that the peer's NIC has to it, and
  /// returns the chunks that it knows the peer to have read.
  virtual void take_back() {}

  /// Whether the peer can have read a chunk some time before this link learns of it.
  [[nodiscard]] virtual bool hears_of_reads_late() const noexcept { return false; }

  /// Asked at intervals while the link is busy. True if a backlog, which probes have to wait
  /// behind, has been reaching the peer's host since the last call.
  [[nodiscard]] virtual bool backlog_is_moving() { return false; }
};

struct link_context {
  session& carried;
  reactor& events;
  waker& watcher;
  duration link_timeout;
  std::shared_ptr<tls_session> tls{};    ///< Set if the link is to be encrypted.
  std::size_t max_window_bytes = 0;      ///< What the window may grow to on a long path.
  std::string_view congestion_control{}; ///< For TCP. Empty means the system's.
};

/// One side's half of a link that is being agreed on. Destroying it undoes all that it did.
///
/// The dialler describes its half; the acceptor joins that and describes its own; the dialler
/// joins. Each advances until it is ready, and when the dialler is, both start the link.
class link_setup : public interface {
public:
  [[nodiscard]] virtual std::string describe() const = 0;

  /// `unreachable` means that this transport will never do for this peer.
  [[nodiscard]] virtual result<> join(std::string_view description) = 0;

  /// True once ready. Until then, call it again when handle() is.
  [[nodiscard]] virtual result<bool> advance() { return true; }
  [[nodiscard]] virtual std::optional<io_handle> handle() const { return std::nullopt; }

  /// Comes before the first advance(), for a set-up that tells by itself when to call that again.
  virtual void attend(waker& /*owner*/) {}

  /// Before describe() or join(): takes in the set-up from another port of a striped transport.
  virtual void add_rail(std::unique_ptr<link_setup> /*other*/) {}

  /// For the dialler, after add_rail() and before describe().
  [[nodiscard]] virtual result<> prepare_proposal() { return {}; }

  /// Whether join() has left a slow step to advance(). The acceptor describes its half only after
  /// that, since what the dialler sent sooner would be lost.
  [[nodiscard]] virtual bool is_joining() const noexcept { return false; }

  /// How many rails are ready. With one, the dialler need not wait for the rest.
  [[nodiscard]] virtual std::size_t rails() const noexcept { return 0; }

  /// Whether a rail that both sides have is not ready.
  [[nodiscard]] virtual bool lacks_a_rail() const noexcept { return false; }

  /// For the dialler, if no rail worked: whether the acceptor would try other ports next time.
  [[nodiscard]] virtual bool peer_has_other_ports() const noexcept { return false; }

  /// What the dialler has settled on, for both sides' commit().
  [[nodiscard]] virtual std::string choice() const { return {}; }

  /// The last step that can fail, taken while the session still has its old link. Gives the memory
  /// that the log has to move to, or null.
  [[nodiscard]] virtual result<mapping> commit(std::string_view chosen) = 0;

  /// Once the session is attached. `connection` is the one that the handshake used.
  [[nodiscard]] virtual std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                                                    const link_context& context) = 0;
};

struct link_request {
  role side = role::dialler;
  address local{}; ///< The source address of the route to the peer.
  std::size_t window_bytes = 0;
  secret token{}; ///< Told to the peer in the handshake, which shows it to attach this link.
  bool encrypted = false;       ///< The link will have link_context::tls.
  std::shared_ptr<void> loan{}; ///< A rail holds it for as long as it is part of its link.
};

/// What a device says about one of its ports.
struct port_event {
  enum class type : std::uint8_t {
    up, ///< Also for a port that is new.
    down,
    removed,
    addresses_changed,
    queue_pair_failed,
  };

  type what = type::up;
  std::uint32_t queue_pair = 0;
};

/// The actor behind a link_source that has input of its own.
class nic_host : public io_watcher {
public:
  [[nodiscard]] virtual reactor& events() const noexcept = 0;

  /// Input is likely, so the source is polled until its next arm().
  virtual void expect_input() = 0;
};

/// What the links of one domain on one port and one shard share. A NIC actor owns it.
class link_source : public interface {
public:
  [[nodiscard]] virtual result<std::unique_ptr<link_setup>> open(const link_request& request) = 0;

  /// Comes first. `host` outlasts the source.
  virtual void serve(nic_host& /*host*/) {}

  // As in link. An error ends this life of the NIC, and with it the links that it has lent.

  virtual void on_ready() {}
  [[nodiscard]] virtual result<bool> poll() { return false; }
  [[nodiscard]] virtual result<> arm() { return {}; }
  [[nodiscard]] virtual result<> handle(const port_event& /*news*/) { return {}; }
};

/// A domain's way out of the node: shared memory, TCP, or a port of an RDMA device. Any thread.
class port : public interface {
public:
  [[nodiscard]] virtual transport kind() const noexcept = 0;
  [[nodiscard]] virtual std::string name() const { return std::string{to_string(kind())}; }

  /// Whether it can reach the peers that are routed from `local`, and if not, why.
  [[nodiscard]] virtual result<> serves(const address& /*local*/) const { return {}; }

  /// Whether a link uses all the ports of this kind that serve, each as a rail.
  [[nodiscard]] virtual bool is_striped() const noexcept { return false; }

  /// How many rails it could give a link now: none while it is down, and several if it is a bond.
  [[nodiscard]] virtual std::size_t rails() const { return 1; }

  /// What memory has to be pinned on for it, if anything.
  [[nodiscard]] virtual std::shared_ptr<pinner> pinning_device() const { return nullptr; }

  [[nodiscard]] virtual result<std::unique_ptr<link_source>> open_nic(
      const domain_memory& memory) = 0;
};

} // namespace weft::detail
