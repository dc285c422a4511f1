#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <weft/log.hpp>
#include <weft/metadata.hpp>
#include <weft/nic.hpp>
#include <weft/security.hpp>
#include <weft/stop_option.hpp>
#include <weft/transport.hpp>

// Fill these structs with designated initialisers. They only ever grow at the end.

namespace weft {

struct endpoint_event; // In weft/event.hpp.

using duration = std::chrono::nanoseconds;

/// Who turns the shards' event loops.
enum class threading : std::uint8_t {
  own_threads = 0, ///< weft starts a thread for each shard.
  host_turned = 1, ///< The host calls shard::poll or shard::wait, from any of its threads.
  /// As `host_turned`, and a thread of weft's takes over whenever the host has not turned the shard
  /// for a millisecond or two. Handlers and callbacks run in whichever has it.
  host_first = 2,
};

/// Who picks region keys, and what peers call a byte of a region.
enum class key_mode : std::uint8_t {
  basic = 0,    ///< weft picks, and peers use virtual addresses.
  scalable = 1, ///< The application picks, and peers use offsets from zero.
};

struct domain_options {
  /// Peers connect only within domains of one name; 1 to 255 bytes.
  std::string name{};
  /// The secret that peers have to prove, written as in a key file. A domain has at most one of
  /// this, `key_file` and `certificate`, and with none it uses those of the runtime's own domain.
  ///
  /// A runtime's domains that name one key share their region keys and their NIC limit, and must
  /// agree on `keys` and the three options after it. One that names none shares with none.
  std::string auth_key{};
  key_mode keys = key_mode::basic;
  /// In scalable mode: the application's keys are those below this.
  std::uint32_t user_keys = 192;
  /// In scalable mode: how many keys weft has for itself. Each NIC takes one.
  std::uint32_t reserved_keys = 64;
  /// For each port and shard. Below it an allocation makes a new NIC, and at it shares one.
  std::size_t nic_limit = 4;
  /// One or two keys, a line each. The first dials, and either is accepted.
  std::string key_file{};
  certificate_files certificate{};
};

/// How `verbs` and `ud` use a fabric. The defaults suit a lossless one.
struct rdma_options {
  /// The DSCP times 4, plus the ECN bits. On RoCE the default is the class that the port has been
  /// given, or else 106, which is DSCP 26 with ECN. On InfiniBand it is 0.
  std::optional<std::uint32_t> traffic_class{};
  /// From 0 to 15. On RoCE with a VLAN, it is the priority.
  std::uint32_t service_level = 0;
  /// InfiniBand's P_Key. By default, the first partition that the port is a full member of.
  std::optional<std::uint32_t> partition_key{};
  /// The one GID of each port to use. By default weft picks one for each link, by its route.
  std::optional<std::uint32_t> gid_index{};
  /// How long a card waits for an acknowledgement. It is rounded up to 4.096 µs times a power of 2.
  duration retry_timeout = std::chrono::milliseconds{250};
  /// How often it then sends again before the link is lost. From 0 to 7.
  std::uint32_t retry_count = 6;
  /// Lets a card's writes to memory pass each other wherever weft does not depend on their order.
  bool relaxed_ordering = true;
};

struct runtime_options {
  /// Shown to peers; at most 255 bytes. Empty means `hostname-pid`.
  std::string name{};
  /// Short for that of `domain`.
  std::string key_file{};
  encryption encrypt = encryption::tcp;
  /// In order of preference. Only these carry data; those that this machine lacks are left out.
  std::vector<transport> transports{transport::shm, transport::verbs, transport::tcp};
  /// From 1 to 256.
  std::size_t shards = 1;
  threading threads = threading::own_threads;
  /// How long a shard keeps polling after its last work before it sleeps.
  duration spin = std::chrono::microseconds{200};

  /// Bytes of small messages in flight, for each endpoint and direction. A power of two from
  /// 128 KiB to 64 MiB. On TCP, four times this of large messages may be in flight, or more if the
  /// round trip calls for it.
  std::size_t window_bytes = std::size_t{512} << 10U;
  /// What one endpoint's retained payloads, and the large messages that weft allocates for it,
  /// may take. At the budget its delivery pauses until some are released.
  std::size_t receive_budget_bytes = std::size_t{64} << 20U;
  /// The same for all endpoints together.
  std::size_t total_receive_budget_bytes = std::size_t{1} << 30U;
  /// Bytes in front of each retained payload for the host's own use; at most 4096.
  std::size_t headroom_bytes = 64;

  /// A link with work pending is given up after this much silence.
  duration link_timeout = std::chrono::seconds{2};
  /// A session with no link for this long ends. An idle link is probed every third of it.
  duration session_timeout = std::chrono::seconds{30};
  /// For each step of getting a link: connecting, the greeting, and each transport that is tried.
  /// Looking a name up does not count.
  duration handshake_timeout = std::chrono::seconds{5};
  /// How long an orderly close may take when nobody gives a time-out, as in a destructor.
  duration close_timeout = std::chrono::seconds{2};

  /// An actor that has to be restarted more often than this in `restart_period` is given up. An
  /// endpoint then closes; for any other actor, its supervisor fails.
  std::size_t restart_intensity = 10;
  duration restart_period = std::chrono::seconds{5};

  /// `host:port` on which to serve Prometheus's `/metrics`; empty for none. The exposer sets
  /// SIGPIPE to be ignored.
  std::string metrics_address{};
  /// Lets a domain without credentials listen beyond loopback. One with them always authenticates.
  bool allow_unauthenticated = false;

  /// The domain that the runtime itself is. An empty name means "default".
  domain_options domain{};
  /// What the registration cache may keep pinned. By default, half of the memlock limit.
  std::optional<std::size_t> cache_bytes{};
  /// With 0 for either budget there is no cache, and weft does not call userfaultfd for one.
  std::size_t cache_entries = 16384;
  /// Has no effect: weft does not call process_vm_readv.
  bool cross_process_copy = true;

  /// The RDMA devices (`mlx5_0`) or ports (`mlx5_0:1`) to use. Empty means all.
  std::vector<std::string> devices{};
  /// Those not to use, even if they are in `devices`.
  std::vector<std::string> denied_devices{};

  /// Past this many open endpoints, a connect or a peer's is refused with `limit_reached`.
  std::size_t max_endpoints = 65536;
  /// Incoming connections that have yet to finish their greeting. Past it, one that has stalled
  /// makes way, or else newer ones wait.
  std::size_t max_handshakes = 1024;
  /// Regions and grants, for each domain.
  std::size_t max_regions = std::size_t{1} << 20U;
  /// Posted receives that wait for a message, for each domain.
  std::size_t max_receives = std::size_t{1} << 20U;

  /// Peers that have metric series of their own, on each shard.
  std::size_t max_peer_series = 256;
  /// Whether those who could connect may also ask with query_status.
  bool answer_status = true;
  /// Without one, weft logs nothing.
  log_sink log{};
  weft::log_level log_level = log_level::info;
  /// Records a second, for each level.
  std::size_t log_rate = 20;

  /// On a TCP link with a round trip of 250 µs or more, `window_bytes` is only where the window
  /// starts. It grows with the rate, up to this and to `receive_budget_bytes`, and shrinks again. A
  /// power of two from 128 KiB to 64 MiB; at or below `window_bytes`, the window is fixed.
  std::size_t max_window_bytes = std::size_t{16} << 20U;

  /// The kernel's algorithm for TCP links, such as `bbr` or `cubic`. Empty means the system's.
  std::string congestion_control{};

  /// Where a binding that chooses its own address listens, as the libfabric provider does: a
  /// network interface (`eth1`), or a subnet (`192.0.2.0/24`). domain::listen does not look at it.
  std::string interface {};

  /// A session ends at once if its redial is refused, since its peer is then taken to be gone.
  /// Behind a proxy or a firewall that rejects, that would turn a pause into a reset.
  bool trust_refused_redial = false;
  /// The host's code is logged and counted when it keeps a shard for this long. 0 turns that off.
  duration blocking_threshold = std::chrono::milliseconds{100};
  /// Call ids that have metric series of their own. At most 1024.
  std::size_t max_method_series = 64;
  /// Admits a message, request or reply of up to this size although it is larger than
  /// `receive_budget_bytes`, one at a time for each endpoint. The total budget still holds.
  std::size_t max_payload_bytes = 0;

  rdma_options rdma{};
};

/// For one endpoint, in place of the runtime's options whose names end in `_timeout`.
struct endpoint_timeouts {
  std::optional<duration> link{};
  std::optional<duration> session{};
  std::optional<duration> handshake{};
  std::optional<duration> close{};
};

struct connect_options {
  /// If set (at most 255 bytes), this node's k-th connect to the peer on this channel and the
  /// peer's k-th connect back share one session.
  std::string channel{};
  /// By default endpoints are spread over the shards in turn. A connect on a channel that finds
  /// its session already opened by the peer joins it on the shard where it is.
  std::optional<std::size_t> shard{};
  /// Accept new work after a reset without waiting for endpoint::acknowledge_reset.
  bool continue_after_reset = false;
  /// For links of its transport, in place of one that the endpoint allocates. It sets the shard.
  weft::nic nic{};
  /// If set, only a peer of this name will do. A certificate proves a name, and a key does not.
  std::string peer_name{};
  endpoint_timeouts timeouts{};
  /// In place of runtime_options::trust_refused_redial.
  std::optional<bool> trust_refused_redial{};
  /// Without this, an endpoint that has never had a link closes once the peer has refused its key,
  /// or has been full, three times in a row.
  bool keep_dialling = false;
  /// Gets this endpoint's events, in place of the domain's handler or subscriber.
  std::function<void(const endpoint_event&)> on_event{};
};

struct operation_options {
  /// From the call to the completion. Without one, the operation lasts as long as its session.
  std::optional<duration> timeout{};
  /// Cancels the operation, from any thread.
  stop_option stop{};
  /// If this message times out or is cancelled, end the session, so that no later message is
  /// delivered without it.
  bool reset_on_gap = false;
  /// It takes effect only after the endpoint's earlier puts have landed and its earlier gets have
  /// been read, and fails with such a put. All but puts and gets wait for puts anyway.
  bool fence = false;
  /// It is small, its buffer is free as soon as it is accepted, and its success has no entry.
  bool inject = false;
  /// Remote data, for the peer's entry or receipt. Only for post, send_tagged and put.
  std::optional<std::uint64_t> data{};
  /// The host's value in its completion queue's entry, and for domain::cancel_receive.
  std::uint64_t context = 0;
  /// Under a selective binding: whether its success has an entry.
  std::optional<bool> report{};
  /// A receive that is too small succeeds, with receipt::overflow set, in place of `truncated`.
  bool allow_truncation = false;
  /// It does not wait for a link: it is `not_sent` if the endpoint has none, or the peer is
  /// draining. Only a new endpoint's first dial is waited for. Once a link may have carried the
  /// operation, it waits for its result like any other.
  bool fail_fast = false;
  /// For a call that may last, as a stream's does: a flush does not wait for its answer.
  bool long_lived = false;
  /// For a call. It is copied when the call is started. A peer of release 0.1 does not get it.
  metadata_view metadata{};
  /// For a call: what metrics and status call its id, as domain::name_method does.
  const char* method_name = nullptr;
};

} // namespace weft
