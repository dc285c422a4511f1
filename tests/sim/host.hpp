#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "sim/model.hpp"
#include "sim/operator.hpp"
#include "sim/session_log.hpp"
#include "sim/slow_callbacks.hpp"
#include "sim/start_tally.hpp"
#include "sim/world.hpp"

namespace caf {
class actor_system;
} // namespace caf

namespace weft::sim {

/// One life of a service that embeds weft. It does all that the API allows, and tells the model.
class host {
public:
  /// Null if a set-up step was made to fail.
  [[nodiscard]] static std::unique_ptr<host> start(world& home, model& oracle,
                                                   session_log& sessions, slow_callbacks& slow,
                                                   node_index index, const runtime_options& options,
                                                   caf::actor_system& system);

  host(world& home, model& oracle, session_log& sessions, slow_callbacks& slow,
       std::size_t budget_bytes, runtime started);
  host(const host&) = delete;
  host& operator=(const host&) = delete;
  ~host();

  [[nodiscard]] const runtime& node() const { return *runtime_; }

  [[nodiscard]] session_log::life_id life() const noexcept { return life_; }

  void add_operations(ledger& books, operator_directory& others) {
    operations_.emplace(*world_, books, *sessions_, others, *slow_, *runtime_, life_);
  }
  [[nodiscard]] operator_host& operations() { return *operations_; }

  void connect(node_index other, const std::string& channel);

  /// A few messages of any kind on the endpoint that `pick` selects.
  void send_some(std::size_t pick);

  /// Cancels, pauses, resumes, acknowledges, flushes or releases something.
  void fidget();

  void drop_a_link();
  void close_an_endpoint();

  /// Whether an endpoint has completions that wait for a later turn.
  [[nodiscard]] bool holds_callbacks() const;

  /// Stops holding anything back.
  void cooperate();

  /// Whether each endpoint that is still open has a link of that kind.
  [[nodiscard]] bool is_linked(transport best) const;

  /// Sends one message on each open endpoint, and gives those that were accepted.
  [[nodiscard]] std::vector<message_index> send_everywhere();

private:
  struct peer {
    endpoint handle;
    stream_index stream;
  };

  void set_handlers();
  void acknowledge(const endpoint& handle);
  void on_message(const message& arrived);
  void on_event(const endpoint_event& event);
  [[nodiscard]] std::optional<peer> any_peer() { return peer_for(world_->random()); }
  [[nodiscard]] std::optional<peer> peer_for(std::size_t pick);
  [[nodiscard]] std::size_t any_size();
  bool send(const peer& to, message_facts facts);
  /// Starts a message in any style that suits `facts`, and adds to them.
  [[nodiscard]] result<> start_message(const endpoint& to, message_facts& facts,
                                       const char*& style);
  [[nodiscard]] completion completion_for(const endpoint& to, buffer<std::byte> lent);
  void give_loans_back();
  [[nodiscard]] operation_options choose_limits(message_facts& facts);

  world* world_;
  model* model_;
  session_log* sessions_;
  slow_callbacks* slow_;
  start_tally tally_;
  std::size_t budget_bytes_;
  session_log::life_id life_;
  bool may_reset_;
  bool cooperative_ = false;
  std::deque<peer> peers_;
  std::map<message_index, std::stop_source> stops_;
  std::vector<payload> retained_;
  std::vector<std::pair<message_index, loan>> borrowed_;
  std::optional<region> lendable_;
  std::size_t waits_pending_ = 0;
  std::optional<operator_host> operations_;
  std::optional<runtime> runtime_;
};

} // namespace weft::sim
