#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "sim/model.hpp"
#include "sim/world.hpp"

namespace weft::sim {

/// Knows what was done to every node and endpoint, and so which sessions may end and why.
///
/// An end needs the very deed that its cause names. An operation that fails with its session needs
/// that end, with that cause, at that moment. Each failed allocation excuses one failure.
class session_log {
public:
  /// One life of a node, by its incarnation.
  using life_id = std::uint64_t;

  session_log(world& home, model& oracle, duration session_timeout) noexcept;

  // What hosts and the scenario do.
  void opened(life_id life, const endpoint& handle, bool accepted);
  void close_requested(const endpoint& handle) { closed_by_host_.push_back(handle); }
  void leaving(life_id life) { lives_[life].leaving = true; }
  void gone(life_id life) { lives_[life].gone = true; }
  void supervisor_killed(life_id life) { lives_[life].supervisor_kills.push_back(world_->now()); }

  // What hosts see.

  /// `gaps` has the causes for which messages that may leave no gap are overdue there.
  void event(const endpoint_event& what, const std::set<errc>& gaps);
  void refused(life_id life, const endpoint& handle, const error& why);
  /// `what` has failed, and says that the session's end with `cause` is why.
  void blamed_on_the_end(const endpoint& handle, errc cause, std::string what);
  /// Whether a failed allocation is left to account for one more failure.
  [[nodiscard]] bool spend_failed_allocation();

  [[nodiscard]] bool is_leaving(life_id life) { return lives_[life].leaving; }
  /// The session that has had a link and has not been reset, or 0.
  [[nodiscard]] std::uint64_t session_of(const endpoint& handle) { return find(handle).session; }
  [[nodiscard]] bool has_had(const endpoint& handle, std::uint64_t session) const;
  /// Whether `handle` left an earlier session only after `session` had got its first link.
  [[nodiscard]] bool was_still_in_another(const endpoint& handle, std::uint64_t session) const;

  void finish();

private:
  struct life_record {
    bool leaving = false;
    bool gone = false;
    std::vector<time_point> supervisor_kills{};
  };

  struct endpoint_record {
    life_id life;
    endpoint handle;
    const void* queue;                   ///< Its own, as queue_of() gave it before any merge.
    time_point began;                    ///< Its present session.
    std::vector<time_point> unlinked_at; ///< Each time that its time-out may have begun.
    bool linked = false;
    bool was_reset = false;
    bool closed = false;
    std::size_t kills_spent = 0; ///< Of its life's supervisor_kills.
    std::uint64_t session = 0;
    std::set<std::uint64_t> sessions{};
  };

  struct ending {
    endpoint handle;
    std::uint64_t session;
    errc cause;
    time_point at;
    std::string what{};
  };

  [[nodiscard]] duration time_to_act(time_point from, time_point to) const;
  [[nodiscard]] endpoint_record& find(const endpoint& handle);
  [[nodiscard]] bool is_closed_by_host(const endpoint_record& own);
  [[nodiscard]] bool is_closed_by_peer(const endpoint_record& own) const;
  /// Without a key, a new process cannot tell a handshake that is played again from a real one. It
  /// then has a session that its peer never had.
  [[nodiscard]] bool is_with_a_replay(const endpoint_record& own) const;
  /// Whether the peer's end can have gone with a supervisor before its link, and so before its host
  /// had heard of it.
  [[nodiscard]] bool was_lost_unseen(const endpoint_record& own);
  [[nodiscard]] bool is_known_at_one_end(const endpoint_record& own) const;

  /// Whether a kill is left to account for the end. Each ends one session of an endpoint.
  [[nodiscard]] bool spend_supervisor_kill(endpoint_record& own);
  [[nodiscard]] bool explains(endpoint_record& own, const error& cause, const std::set<errc>& gaps);

  world* world_;
  model* model_;
  duration session_timeout_;
  std::size_t allocations_accounted_for_;
  std::map<life_id, life_record> lives_;
  std::deque<endpoint_record> endpoints_;
  std::vector<endpoint> closed_by_host_;
  std::map<std::uint64_t, time_point> first_linked_at_; ///< By session.
  std::set<std::uint64_t> ended_sessions_;
  std::vector<ending> ends_;
  std::vector<ending> abandoned_; ///< Closed by the peer before their first link.
  std::vector<ending> blames_;
};

} // namespace weft::sim
