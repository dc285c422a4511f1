#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include <caf/actor_cast.hpp>
#include <caf/actor_system.hpp>
#include <caf/expected.hpp>
#include <caf/message.hpp>
#include <caf/node_id.hpp>

#include <weft/actors.hpp>

// Remote actors over weft, in place of caf::io. See docs/caf.md.

namespace weft {

namespace detail {
class middleman_state;
} // namespace detail

/// A middleman uses this id of its runtime's, for messages and for calls.
inline constexpr auto middleman_message_id = message_id{0xfffe};

/// What a send does while middleman_options::max_backlog_bytes wait for its peer. Neither leaves a
/// gap in the messages that arrive.
enum class full_backlog : std::uint8_t {
  wait = 0,    ///< After 64 KiB more, it blocks its thread until there is room or the session ends.
  give_up = 1, ///< It ends the session, so the peer's actors are `down`.
};

struct middleman_options {
  runtime_options runtime{};
  /// For each peer, beside what its session holds.
  std::size_t max_backlog_bytes = std::size_t{16} << 20U;
  full_backlog when_full = full_backlog::wait;
  /// A longer message is not sent, and a peer that sends one loses its session.
  std::size_t max_message_bytes = std::size_t{1} << 30U;
  /// One more thread beside the scheduler's, which runs an actor that a remote message wakes
  /// without waiting for the scheduler's next poll. Turn it off to keep to `max-threads`.
  bool standby_worker = true;
};

/// What the sender of an ordinary message gets, if that did not encode here or decode there. A
/// request gets `reason` as its response.
struct undelivered {
  caf::actor_addr receiver{};
  caf::error reason{};
};

template <class Inspector>
[[gnu::visibility("hidden")]] auto inspect(Inspector& inspector, undelivered& it) {
#if CAF_MAJOR_VERSION >= 1
  return inspector.object(it).fields(inspector.field("receiver", it.receiver),
                                     inspector.field("reason", it.reason));
#else
  return inspector(caf::meta::type_name("weft::undelivered"), it.receiver, it.reason);
#endif
}

} // namespace weft

#if CAF_MAJOR_VERSION >= 1
CAF_BEGIN_TYPE_ID_BLOCK(weft_middleman, weft::first_caf_type_id + 60)
CAF_ADD_TYPE_ID(weft_middleman, (weft::undelivered))
CAF_END_TYPE_ID_BLOCK(weft_middleman)
#endif

namespace weft {

/// The part of caf::io::middleman_actor that connects without blocking.
#if CAF_MAJOR_VERSION >= 1
using middleman_actor =
    caf::typed_actor<caf::result<caf::node_id, caf::strong_actor_ptr, std::set<std::string>>(
        caf::connect_atom, std::string, std::uint16_t)>;
#else
using middleman_actor =
    caf::typed_actor<caf::replies_to<caf::connect_atom, std::string, std::uint16_t>::with<
        caf::node_id, caf::strong_actor_ptr, std::set<std::string>>>;
#endif

/// A CAF module. Load it with `CAF_MAIN(weft::middleman)` or `config.load<weft::middleman>()`. Its
/// functions are those of caf::io::middleman, and any thread may call them.
#if CAF_MAJOR_VERSION >= 1
class middleman final : public caf::actor_system::networking_module {
#else
class middleman final : public caf::actor_system::module {
#endif
public:
  /// Throws std::logic_error if `system` has not loaded it.
  [[nodiscard]] static middleman& of(caf::actor_system& system);

  middleman(const middleman&) = delete;
  middleman& operator=(const middleman&) = delete;
  ~middleman() override;

  /// Starts its runtime, and says `busy` if that has happened. Without this, the first function
  /// that needs a runtime starts one with the `WEFT_CFG_` variables. This does not read them.
  [[nodiscard]] result<> configure(const middleman_options& options);

  /// For metrics, status, supervisors and traffic of the host's own. Throws as result::value does
  /// if it cannot be started. It lasts until the actor system's destructor.
  [[nodiscard]] const weft::runtime& runtime();

  /// Gives the port, which for 0 is a free one. Without `host` it listens on all interfaces, or on
  /// loopback if the runtime has no key and does not allow strangers. An address is always reused.
  template <class Handle>
  caf::expected<std::uint16_t> publish(const Handle& whom, std::uint16_t port,
                                       const char* host = nullptr, bool /*reuse*/ = false) {
    return publish_as(caf::actor_cast<caf::strong_actor_ptr>(whom),
                      system_->message_types<Handle>(), port, host);
  }

  /// For port 0, wherever it is published. The port stays bound, since sessions resume through it.
  template <class Handle>
  caf::expected<void> unpublish(const Handle& whom, std::uint16_t port = 0) {
    return unpublish_id(whom->id(), port);
  }

  /// As publish() and unpublish(), with no actor.
  caf::expected<std::uint16_t> open(std::uint16_t port, const char* host = nullptr,
                                    bool reuse = false);
  caf::expected<void> close(std::uint16_t port);

  // These three block.

  caf::expected<caf::node_id> connect(const std::string& host, std::uint16_t port);

  template <class Handle = caf::actor>
  caf::expected<Handle> remote_actor(const std::string& host, std::uint16_t port) {
    return cast<Handle>(remote_actor_as(system_->message_types<Handle>(), host, port));
  }

  template <class Handle>
  caf::expected<Handle> remote_spawn(const caf::node_id& node, const std::string& name,
                                     const caf::message& arguments,
                                     duration timeout = std::chrono::minutes{1}) {
    return cast<Handle>(
        remote_spawn_as(system_->message_types<Handle>(), node, name, arguments, timeout));
  }

  [[nodiscard]] middleman_actor actor_handle();

#if CAF_MAJOR_VERSION == 0
  caf::expected<std::uint16_t> publish_local_groups(std::uint16_t port, const char* host = nullptr,
                                                    bool reuse = false);
  caf::expected<caf::group> remote_group(const std::string& name, const std::string& host,
                                         std::uint16_t port);
  /// From `name@host:port`.
  caf::expected<caf::group> remote_group(const std::string& locator);
#endif

  // The rest is for CAF to call.

#if CAF_MAJOR_VERSION >= 1
  [[nodiscard]] static caf::actor_system_module* make(caf::actor_system& system);
  static void init_global_meta_objects() {}
  static void check_abi_compatibility(caf::version::abi_token /*token*/) {}
  static void add_module_options(caf::actor_system_config& /*config*/) {}
  void monitor(const caf::node_id& node, const caf::actor_addr& observer) override;
  void demonitor(const caf::node_id& node, const caf::actor_addr& observer) override;
#else
  [[nodiscard]] static module* make(caf::actor_system& system, caf::detail::type_list<> backends);
#endif
  void init(caf::actor_system_config& config) override;
  void start() override;
  void stop() override;
  [[nodiscard]] id_t id() const override;
  void* subtype_ptr() override;

private:
  using signatures = std::set<std::string>;

  explicit middleman(caf::actor_system& system);

  template <class Handle>
  static caf::expected<Handle> cast(caf::expected<caf::strong_actor_ptr> found) {
    if (!found) {
      return std::move(found.error());
    }
    return caf::actor_cast<Handle>(std::move(*found));
  }

  caf::expected<std::uint16_t> publish_as(const caf::strong_actor_ptr& whom, signatures offered,
                                          std::uint16_t port, const char* host);
  caf::expected<void> unpublish_id(caf::actor_id whom, std::uint16_t port);
  caf::expected<caf::strong_actor_ptr> remote_actor_as(const signatures& wanted,
                                                       const std::string& host, std::uint16_t port);
  caf::expected<caf::strong_actor_ptr> remote_spawn_as(signatures wanted, const caf::node_id& node,
                                                       std::string name, caf::message arguments,
                                                       duration timeout);

  caf::actor_system* system_;
  std::unique_ptr<detail::middleman_state> state_;
};

} // namespace weft
