#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <weft/event.hpp>

#include "base/fork.hpp"
#include "runtime/endpoint/dial_order.hpp"
#include "runtime/endpoint/endpoint_messages.hpp"
#include "runtime/endpoint/submission_queue.hpp"
#include "runtime/endpoint/timeout_settings.hpp"
#include "runtime/node/node_context.hpp"

namespace weft::detail {

class domain_state;
class session_state;

/// What an endpoint has learnt of the name that it dials.
struct known_addresses {
  std::vector<address> numeric{}; ///< From the last look-up that succeeded.
  time_point found_at{};
  std::optional<address> last_used{}; ///< Where the peer last welcomed it.
};

struct dial_target {
  address where;
  connect_options options;
  known_addresses known{};
};

/// What is behind a weft::endpoint, as far as any thread may use it: the way in for operations, the
/// snapshot that info() gives, and the request to close. All else is in its session_state. The
/// endpoint supervisor holds both and lends them to each life of the actor, so killing one loses
/// nothing.
class endpoint_state : public std::enable_shared_from_this<endpoint_state> {
public:
  /// `target` is empty for one that a peer has opened. attach_session() comes next.
  endpoint_state(std::shared_ptr<domain_state> domain, node_context& node, std::size_t shard,
                 endpoint_info info, std::optional<dial_target> target);

  void attach_session(std::shared_ptr<session_state> owned) noexcept { owned_ = std::move(owned); }

  /// For the owner of shard().
  [[nodiscard]] session_state& owned() const noexcept { return *owned_; }

  [[nodiscard]] domain_state& domain() const noexcept { return *domain_; }
  [[nodiscard]] node_context& node() const noexcept { return *node_; }
  [[nodiscard]] const shard_context& shard() const noexcept { return *shard_; }
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }

  [[nodiscard]] submission_queue& queue() noexcept { return queue_; }
  [[nodiscard]] binding_slot& bound() noexcept { return bound_; }
  [[nodiscard]] endpoint_mailbox& actor() noexcept { return actor_; }

  // The host's handles.

  [[nodiscard]] endpoint handle();

  /// One that does not keep a dialled endpoint open. Clear it with drop_uncounted().
  [[nodiscard]] endpoint uncounted_handle();
  static void drop_uncounted(endpoint& handle) noexcept { handle.state_.reset(); }

  /// As endpoint::hold_open and request::hold_open.
  [[nodiscard]] result<endpoint> held_handle(bool is_for_peer);

  /// `handle` is not empty.
  [[nodiscard]] static endpoint_state& of(const endpoint& handle) noexcept {
    return *handle.state_;
  }

  void add_holder() noexcept { holders_.fetch_add(1, std::memory_order_relaxed); }
  void remove_holder();

  /// Whether the caller is a forked child of the process that has the endpoint.
  [[nodiscard]] bool is_inherited() const noexcept { return made_.is_inherited(); }

  /// Equal to that of any endpoint that it may merge with.
  [[nodiscard]] std::size_t hash() const noexcept { return hash_; }

  /// Null unless it was dialled with one.
  [[nodiscard]] std::shared_ptr<const event_handler> own_event_handler() const;
  /// Lets go of what that has captured, which may be a handle to this endpoint.
  void drop_own_event_handler();

  /// As endpoint::on_closed.
  void on_closed(std::function<void(const error&)> handler);
  /// Runs those handlers. On the shard, after mark_closed().
  void tell_of_close(const error& cause);

  timeout_settings timeouts;
  std::atomic<void*> context{nullptr};
  std::atomic<bool> paused{false};
  std::atomic<std::uint64_t> events_told{0}; ///< With the one that the host is being told of.

  // The snapshot.

  [[nodiscard]] endpoint_info info() const;

  template <class Change>
  void change_info(const Change& change) {
    const auto lock = std::scoped_lock{mutex_};
    change(info_);
    status_ = info_.status;
  }

  void note_error(const error& why);
  [[nodiscard]] endpoint_status status() const noexcept { return status_; }

  /// Why an operation_options::fail_fast operation is not to wait, if it is not.
  [[nodiscard]] error unavailability() const {
    return status_ == endpoint_status::connected ? error{} : find_unavailability();
  }

  [[nodiscard]] std::optional<dial_target> target() const;

  /// Needs a target().
  void remember(known_addresses known);

  /// What the matcher knows the present session by. No other session of the runtime has it.
  [[nodiscard]] std::uint64_t session_key() const noexcept { return session_key_; }

  // Ending.

  void request_close(duration timeout, bool leaving);
  [[nodiscard]] std::optional<close_request> closing() const;
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }
  void mark_closed(const error& cause);

  /// Takes a new session_key(), and gives the target to dial. An endpoint that has none, or is
  /// closing, is marked closed instead.
  [[nodiscard]] std::optional<dial_target> mark_reset(const error& cause);

  // Pairing. A connect on a channel may find that the peer has opened its session already, and then
  // merges into that endpoint.

  /// This, or the endpoint that it has merged into.
  [[nodiscard]] endpoint_state& current() noexcept {
    auto* state = this;
    // Pairs with merge_into().
    while (auto* survivor = state->survivor_.load(std::memory_order_acquire)) {
      state = survivor;
    }
    return *state;
  }

  /// Whether `serial` is its own, or that of an endpoint that has merged into it.
  [[nodiscard]] bool goes_by(std::uint64_t serial) const;

  /// Whether this is a connect that may still merge into `accepted`. If so, the delivery of
  /// `accepted` is woken at wake_pairing_waiters().
  [[nodiscard]] bool await_pairing(endpoint_state& accepted);
  void wake_pairing_waiters();

  /// `take_backlog` gives the operations that the shard has taken. False, with nothing changed, if
  /// `survivor` is closing.
  [[nodiscard]] bool merge_into(endpoint_state& survivor,
                                const std::function<operation_list()>& take_backlog);

private:
  [[nodiscard]] error find_unavailability() const;
  void set_last_error(const error& why) noexcept;

  std::shared_ptr<domain_state> domain_;
  node_context* node_;
  const shard_context* shard_;
  event_loop* loop_;
  std::uint64_t serial_;
  std::size_t hash_;
  std::atomic<endpoint_status> status_{endpoint_status::connecting}; ///< That of info_.
  std::atomic<endpoint_state*> survivor_{nullptr};
  std::atomic<std::uint64_t> session_key_;
  std::atomic<bool> closed_{false}; ///< Set under the mutex, with the status.
  process_stamp made_;
  binding_slot bound_;
  submission_queue queue_;
  endpoint_mailbox actor_;
  std::atomic<std::size_t> holders_{0};
  endpoint survivor_handle_; ///< Makes this one's holders count as one of the survivor's.

  mutable std::mutex mutex_;
  endpoint_info info_;
  time_point last_error_at_;
  std::shared_ptr<const event_handler> own_event_handler_;
  std::vector<std::function<void(const error&)>> close_handlers_;
  std::optional<error> told_cause_;
  std::optional<dial_target> target_;
  std::optional<close_request> closing_;
  std::vector<std::uint64_t> merged_serials_;
  std::map<std::uint64_t, std::weak_ptr<endpoint_state>> pairing_waiters_; ///< By their serials.

  std::shared_ptr<session_state> owned_; ///< Last, since it refers to the rest.
};

} // namespace weft::detail
