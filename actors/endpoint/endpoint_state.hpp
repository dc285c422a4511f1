#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/endpoint/delivery.hpp"
#include "actors/endpoint/endpoint_meter.hpp"
#include "actors/endpoint/nic_holdings.hpp"
#include "actors/endpoint/send_backlog.hpp"
#include "actors/operations/target.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"
#include "transport/protocol/session.hpp"

namespace weft::detail {

class link_driver;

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

struct close_request {
  time_point deadline = never;
  bool leaving = false; ///< The whole runtime is.
};

/// What an endpoint knows of its session beside the frames. It starts afresh with each session.
struct session_record {
  /// The first secret that the peer shows is the one that it has to show from then on.
  [[nodiscard]] bool admits(const secret& shown) const noexcept {
    return !peer_secret || same_secret(*peer_secret, shown);
  }

  secret own_secret{};
  std::optional<secret> peer_secret{};
  std::optional<binding> place{};
  bool established = false; ///< It has had a link.
  bool linked = false;
  error distrust{};        ///< Why it must not go on: see endpoint_state::distrust_session.
  std::uint64_t epoch = 0; ///< The highest that either side has welcomed.
  std::uint64_t proposed_epoch = 0; ///< The highest that this side has asked for, or been told.
  time_point expires_at = never;    ///< When it ends if it has no link by then.
  time_point unlinked_at{};         ///< Or when it began, if it has had no link.
  std::uint64_t consumed = 0; ///< As of `consuming_at`, when its host was last seen to keep up.
  time_point consuming_at = never;
  error link_error{}; ///< Why the last link went.
};

/// What an endpoint tells of a new link.
struct link_facts {
  transport kind = transport::none;
  std::uint64_t epoch = 0;
  std::size_t rails = 0;
  bool encrypted = false;
  bool rdma_failed = false;
};

/// Whether an endpoint or a session that ended for this has lost nothing.
[[nodiscard]] bool is_orderly(const error& cause) noexcept;

/// What is behind a weft::endpoint: all that has to outlive its actor. The endpoint supervisor
/// holds it and lends it to each life of the actor, so killing one loses nothing.
class endpoint_state : public std::enable_shared_from_this<endpoint_state> {
public:
  [[nodiscard]] static std::shared_ptr<endpoint_state> dialled(std::shared_ptr<domain_state> home,
                                                               std::size_t shard, address where,
                                                               const connect_options& options);
  [[nodiscard]] static std::shared_ptr<endpoint_state> accepted(std::shared_ptr<domain_state> home,
                                                                std::size_t shard,
                                                                const binding& place,
                                                                const incoming_connection& first);

  endpoint_state(std::shared_ptr<domain_state> home, std::size_t shard);

  // Any thread.

  [[nodiscard]] domain_state& home() const noexcept { return *home_; }
  [[nodiscard]] node_context& node() const noexcept { return home_->node(); }
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }
  [[nodiscard]] shard_counters& counters() const noexcept { return *counters_; }
  [[nodiscard]] std::size_t shard() const noexcept { return shard_; }
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  /// What the matcher knows the present session by. No other session of the runtime has it.
  [[nodiscard]] std::uint64_t session_key() const noexcept { return session_key_; }

  /// Whether `serial` is its own, or that of an endpoint that has merged into it.
  [[nodiscard]] bool goes_by(std::uint64_t serial) const;

  /// Whether this is a connect that may still merge into `accepted`, the calling shard's. If so,
  /// the delivery of `accepted` is woken once that is decided.
  [[nodiscard]] bool await_pairing(endpoint_state& accepted);

  [[nodiscard]] submission_queue& queue() noexcept { return queue_; }

  /// This, or the endpoint that it turned out to be.
  [[nodiscard]] endpoint_state& current() noexcept {
    auto* state = this;
    while (auto* heir = state->heir_.load(std::memory_order_acquire)) { // Pairs with merge_into().
      state = heir;
    }
    return *state;
  }

  [[nodiscard]] binding_slot& bound() noexcept { return bound_; }
  [[nodiscard]] call_desk& calls() noexcept { return served_.calls(); }
  [[nodiscard]] bool is_closed() const;

  /// `handle` is not empty.
  [[nodiscard]] static endpoint_state& of(const endpoint& handle) noexcept {
    return *handle.state_;
  }

  /// Whether the caller is a forked child of the process that has the endpoint.
  [[nodiscard]] bool is_inherited() const noexcept { return made_.is_inherited(); }

  [[nodiscard]] endpoint handle();
  void add_holder() noexcept { ++holders_; }
  void remove_holder();

  void announce(endpoint_interface::message news) { actor_.send(std::move(news)); }
  void offer_connection(incoming_connection incoming);
  void request_close(duration timeout, bool leaving);
  void set_paused(bool paused);

  [[nodiscard]] endpoint_info info() const;
  [[nodiscard]] std::optional<dial_target> target() const;
  /// Needs a target().
  void remember(known_addresses known);
  [[nodiscard]] std::optional<close_request> closing() const;
  [[nodiscard]] std::atomic<void*>& context() noexcept { return context_; }

  /// Whether this thread may use conversation() for new work.
  [[nodiscard]] bool is_direct() const noexcept { return queue_.is_clear() && loop_->is_current(); }

  // The endpoint's shard.

  /// A life of the actor begins, or with nulls, ends.
  void lend_to(actor_ref<endpoint_interface> actor, link_driver* driver, timer* deadlines);

  [[nodiscard]] session& conversation() noexcept { return *session_; }
  [[nodiscard]] delivery& host() noexcept { return delivery_; }
  [[nodiscard]] session_record& record() noexcept { return record_; }
  [[nodiscard]] nic_holdings& nics() noexcept { return nics_; }
  [[nodiscard]] link_driver* driver() const noexcept { return driver_; }
  [[nodiscard]] const endpoint& self() const noexcept { return self_; }
  [[nodiscard]] bool ended() const noexcept { return !session_; }
  [[nodiscard]] attempt_id next_attempt() noexcept { return attempt_id{++attempts_}; }
  [[nodiscard]] std::vector<incoming_connection> take_connections();

  /// False while an earlier connect on its channel has yet to get its number.
  [[nodiscard]] bool may_dial() const { return !in_line_ || in_line_->is_first(); }
  void leave_line() noexcept { in_line_.reset(); }

  /// Asks the host about an accepted peer, the first time.
  [[nodiscard]] bool approved();

  /// Runs the session's code. Its allocations may fail, and any exception resets the session, whose
  /// numbers may be wrong by then.
  template <class Work>
  void in_session(const Work& work) noexcept {
    try {
      const auto may_fail = fallible_section{};
      work();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// Takes over what has been submitted, and has its deadlines watched.
  void take_submissions();

  /// Moves queued work into the session, and wakes those who wait for room.
  void serve_queue();

  [[nodiscard]] const send_backlog& backlog() const noexcept { return backlog_; }

  /// Holds or resumes delivery, as the host and the receive budget now say.
  void update_delivery();

  /// Has overdue operations looked for by then.
  void expect_deadline(time_point deadline);

  /// Fails overdue operations. If one of them forbids a gap, fails none and says why.
  [[nodiscard]] error expire_operations();

  void drop_link(const error& why);

  /// Stops the transfers whose memory the host has asked back.
  void take_back();

  /// The session may be in a state that its code does not expect. It loses its link now, and the
  /// actor's next life resets it.
  void distrust_session(const error& why) noexcept;

  void note_peer(const handshake::hello& peer, const binding& place);
  void note_failed_dial(const error& why);
  void note_link(const link_facts& added);
  void note_link_lost(const error& why, bool it_worked);

  /// Brings the gauges and info() up to date. True if they may change with no further activity.
  bool measure();
  /// Ends the session, which has no link. A dialled endpoint goes on with a new one; any other, or
  /// one that is closing, ends.
  void reset(const error& cause);

  /// Ends the session, which has no link, and the endpoint.
  void end(const error& cause);

  /// Becomes another name for `heir`, which the peer's request made. False, with nothing changed,
  /// if that is closing.
  [[nodiscard]] bool merge_into(const std::shared_ptr<endpoint_state>& heir);

private:
  [[nodiscard]] send_backlog::surroundings backlog_surroundings();
  void begin_session();
  void wake_pairing_waiters();
  void fail_with_current_exception() noexcept;
  /// Lower is better.
  [[nodiscard]] std::ptrdiff_t rank_of(transport kind) const;
  [[nodiscard]] std::uint64_t abort_session(const error& cause, const error& gate);

  std::shared_ptr<domain_state> home_;
  event_loop* loop_;
  shard_counters* counters_;
  std::size_t shard_;
  std::uint64_t serial_;
  std::atomic<std::uint64_t> session_key_{node().session_keys_made++};
  std::atomic<endpoint_state*> heir_{nullptr};
  actor_cell* life_ = nullptr;
  link_driver* driver_ = nullptr;
  timer* deadlines_ = nullptr;
  std::optional<session> session_;
  submission_queue queue_;
  delivery delivery_;
  send_backlog backlog_;
  detail::target served_{*this};
  binding_slot bound_;
  session_record record_;
  nic_holdings nics_;
  endpoint_meter meter_{*counters_, node().options.max_peer_series};
  std::uint64_t sent_before_ = 0; ///< In earlier sessions.
  std::uint64_t received_before_ = 0;
  transport best_link_ = transport::none;
  std::size_t rails_ = 0;
  endpoint self_;        ///< For handlers. Not counted as a holder.
  endpoint heir_handle_; ///< Makes this one's holders count as one of the heir's.
  std::uint64_t attempts_ = 0;
  bool approved_ = false;

  actor_slot<endpoint_interface> actor_;
  std::optional<dial_order::place> in_line_; ///< After actor_, which its waker uses.
  process_stamp made_;
  std::atomic<std::size_t> holders_{0};
  std::atomic<bool> paused_{false};
  std::atomic<void*> context_{nullptr};

  mutable std::mutex mutex_;
  endpoint_info info_;
  std::optional<dial_target> target_;
  std::optional<close_request> closing_;
  std::vector<incoming_connection> offered_;
  std::vector<std::uint64_t> merged_serials_;
  std::map<std::uint64_t, std::function<void()>> pairing_waiters_; ///< By their serials.
};

} // namespace weft::detail
