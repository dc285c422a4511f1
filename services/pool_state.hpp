#pragma once

#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <weft/pool.hpp>

#include "services/retry_budget.hpp"
#include "services/waiter.hpp"

namespace weft::detail {

using pool_clock = std::chrono::steady_clock;

/// The try of an idempotent call, which the pool can take back.
struct movable_try {
  std::stop_source stop;
  bool is_moved = false; ///< It has been stopped for that, and its retry is paid for.
};

/// One server of a pool. Under the pool's mutex, but for the first two.
struct pool_member {
  [[nodiscard]] member_status status() const noexcept;

  const address where;
  const endpoint peer;
  pool_clock::time_point dialled_at{};
  std::size_t calls_under_way = 0;
  std::uint64_t calls = 0;
  std::list<movable_try> movable{};
  std::size_t failures_in_a_row = 0;
  std::optional<pool_clock::time_point> ejected_until{};
  duration next_ejection{};
  std::size_t checks_without_link = 0;
  bool is_stalled = false;
  bool has_refused = false; ///< Until the next event or check, so that a call does not spin on it.
};

struct pool_call;

/// What is behind a weft::pool: its members (pool_members.cpp) and its calls (pool_calls.cpp). Any
/// thread; the host's code never runs under its mutex.
class pool_state : public std::enable_shared_from_this<pool_state> {
public:
  pool_state(domain home, pool_options options);

  [[nodiscard]] const domain& home() const noexcept { return home_; }

  [[nodiscard]] result<> set_servers(const std::vector<std::string>& servers);
  /// Once, after the first set_servers().
  [[nodiscard]] result<> schedule_check();
  [[nodiscard]] std::vector<member_report> report();

  // As async::starter.
  [[nodiscard]] std::optional<result<parcel>> call(message_id id,
                                                   const buffer<const std::byte>& request,
                                                   idempotence repeats, callback<parcel> done,
                                                   const operation_options& options);
  [[nodiscard]] std::optional<result<endpoint>> pick(const callback<endpoint>& done,
                                                     operation_options options);

private:
  /// What is known of one of the servers that the host has named.
  struct named_server {
    std::vector<address> found{};
    error last_error{};
    bool is_looking_up = false;
    bool has_been_looked_up = false;
  };

  // Members, on a shard.
  void check();
  void on_resolved(const std::string& name, const result<std::vector<address>>& found);
  void on_event(const endpoint_event& event);

  // Members, under the mutex.
  void look_up_all(pool_clock::time_point now);
  void update_members();
  [[nodiscard]] std::shared_ptr<pool_member> dial(const address& where);
  void check_member(std::shared_ptr<pool_member>& member, pool_clock::time_point now);
  void move_calls_from(pool_member& member, pool_clock::time_point now, due_callbacks& due);
  void wake_waiters(due_callbacks& due);
  /// Null if none can take a call. It is `avoided` only if no other can.
  [[nodiscard]] std::shared_ptr<pool_member> choose(const pool_member* avoided);
  /// Has `done` called when there may be a member to choose.
  [[nodiscard]] result<> await_member(completion done, const operation_options& options);
  /// `not_sent`, for want of a member until `cause`.
  [[nodiscard]] error without_member(errc cause) const;

  // Calls. An error is the call's end, and its callback has not been used.
  [[nodiscard]] result<> try_call(const std::shared_ptr<pool_call>& call);
  [[nodiscard]] result<> send_try(const std::shared_ptr<pool_call>& call);
  void try_again(const std::shared_ptr<pool_call>& call);
  void on_try_end(const std::shared_ptr<pool_call>& call, result<parcel> reply);
  /// True if the pool had taken the try back. Under the mutex.
  bool release_member(pool_call& call);
  [[nodiscard]] error end_in_failure(const pool_call& call, const error& why);

  const domain home_;
  const pool_options options_;

  std::mutex mutex_;
  std::map<std::string, named_server> names_;
  std::vector<std::shared_ptr<pool_member>> members_;
  std::size_t next_member_ = 0; ///< Where a choice begins, so that equals take turns.
  waiting_line<plain_wait<void>> waiters_;
  retry_budget budget_;
  std::size_t calls_under_way_ = 0;
  pool_clock::time_point looked_up_at_;
  bool has_lost_member_ = false; ///< Since then.
  bool is_starting_ = true;      ///< A first look-up or a first dial is under way.
};

} // namespace weft::detail
