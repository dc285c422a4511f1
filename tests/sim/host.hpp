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
                                                   session_log& sessions, node_index index,
                                                   const runtime_options& options,
                                                   caf::actor_system& system);

  host(world& home, model& oracle, session_log& sessions, runtime started);
  host(const host&) = delete;
  host& operator=(const host&) = delete;
  ~host();

  [[nodiscard]] const runtime& node() const { return *runtime_; }

  [[nodiscard]] session_log::life_id life() const noexcept { return life_; }

  void add_operations(ledger& books, operator_directory& others) {
    operations_.emplace(*world_, books, *sessions_, others, *runtime_);
  }
  [[nodiscard]] operator_host& operations() { return *operations_; }

  void connect(node_index other, const std::string& channel);

  /// A few messages of any kind on one endpoint.
  void send_some();

  /// Cancels, pauses, resumes, acknowledges, flushes or releases something.
  void fidget();

  void drop_a_link();
  void close_an_endpoint();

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
  [[nodiscard]] std::optional<peer> any_peer();
  [[nodiscard]] std::size_t any_size();
  bool send(const peer& to, message_facts facts);
  [[nodiscard]] operation_options choose_limits(message_facts& facts);

  world* world_;
  model* model_;
  session_log* sessions_;
  session_log::life_id life_;
  bool may_reset_;
  bool cooperative_ = false;
  std::deque<peer> peers_;
  std::map<message_index, std::stop_source> stops_;
  std::vector<payload> retained_;
  std::size_t waits_pending_ = 0;
  std::optional<operator_host> operations_;
  std::optional<runtime> runtime_;
};

} // namespace weft::sim
