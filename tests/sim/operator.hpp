#pragma once

#include <map>
#include <stop_token>
#include <vector>

#include "sim/ledger.hpp"
#include "sim/report_checker.hpp"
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
                const runtime& node);
  operator_host(const operator_host&) = delete;
  operator_host& operator=(const operator_host&) = delete;
  ~operator_host();

  void add_peer(endpoint peer);

  /// Starts, answers, cancels or revokes something.
  void act();

  /// Stops holding anything back.
  void cooperate();

private:
  [[nodiscard]] std::size_t any_size();
  [[nodiscard]] operation_options any_options(std::size_t index, const endpoint& peer);
  [[nodiscard]] region_descriptor name_for(const endpoint& peer, std::size_t index,
                                           std::uint64_t& offset);

  template <class T, class Use>
  bool start(std::size_t index, const pending<T>& operation, Use use, bool injected = false);

  template <class T>
  void change_word(const endpoint& peer, ledger::node_memory& far);

  void put_or_get(const endpoint& peer, ledger::node_memory& far, operation_type type);
  void add_one(const endpoint& peer, const ledger::node_memory& far);
  void call(const endpoint& peer, std::optional<std::size_t> behind);
  void send(const endpoint& peer);
  void receive(const endpoint& from, std::optional<tag_pattern> wanted);
  void cancel_all();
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
  std::shared_ptr<report_checker> reports_;
  std::vector<request> unanswered_;
  std::map<std::size_t, std::stop_source> stops_; ///< By operation.
  bool cooperative_ = false;
};

} // namespace weft::sim
