#pragma once

#include <map>
#include <vector>

#include "sim/ledger.hpp"
#include "sim/receiver.hpp"
#include "sim/starter.hpp"
#include "sim/world.hpp"

namespace weft::sim {

class operator_host;

/// The live ones by incarnation, so that a peer can ask for a grant without a protocol.
using operator_directory = std::map<std::uint64_t, operator_host*>;

/// The part of a host that uses every operation but plain messages. It has
/// endpoints of its own, since a put that fails takes messages with it.
class operator_host {
public:
  static constexpr const char* channel = "operations";

  operator_host(world& home, ledger& books, session_log& sessions, operator_directory& others,
                slow_callbacks& slow, const runtime& node, session_log::life_id life);
  operator_host(const operator_host&) = delete;
  operator_host& operator=(const operator_host&) = delete;
  ~operator_host();

  void add_peer(endpoint peer);

  /// Starts, answers, cancels or revokes something. `pick` selects the endpoint.
  void act(std::size_t pick);

  /// Ends the submitted operations that have their entries.
  void read_entries() { starts_.reports().read_submitted(); }
  void on_event(const endpoint_event& event);
  [[nodiscard]] bool holds_callbacks() const;
  [[nodiscard]] std::size_t flushes_pending() const noexcept { return flushes_pending_; }

  /// Stops holding anything back.
  void cooperate();

private:
  [[nodiscard]] std::size_t any_size();
  [[nodiscard]] region_descriptor name_for(const endpoint& peer, std::size_t index,
                                           std::uint64_t& offset);

  template <class T>
  void change_word(const endpoint& peer, ledger::node_memory& far);

  void put_or_get(const endpoint& peer, ledger::node_memory& far, operation_type type);
  void add_one(const endpoint& peer, const ledger::node_memory& far);
  void call(const endpoint& peer, std::optional<std::size_t> behind);
  void send(const endpoint& peer, std::size_t size);
  void fill_the_window(const endpoint& peer);
  void flush(const endpoint& peer);
  void revoke();
  void answer_all();

  world* world_;
  ledger* books_;
  session_log* sessions_;
  operator_directory* others_;
  domain domain_;
  ledger::node_memory* memory_;
  region region_;
  std::vector<std::shared_ptr<endpoint>> peers_;
  std::vector<std::pair<grant, block*>> grants_;
  std::vector<std::pair<region, block*>> regions_;
  starter starts_;
  receiver receives_;
  std::vector<request> unanswered_;
  std::size_t flushes_pending_ = 0;
  bool cooperative_ = false;
};

} // namespace weft::sim
