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
  /// How an operation names its block.
  struct block_name {
    region_descriptor region;
    std::uint64_t offset = 0;
    std::size_t rotation = 0; ///< A grant lists the block from here to its end, and then its start.
  };

  [[nodiscard]] region make_region(const runtime& node);
  [[nodiscard]] block_name name_for(const endpoint& peer, std::size_t index);
  [[nodiscard]] grant grant_block(const endpoint& holder, operation_record& record,
                                  block_name& name);

  /// The operation's block in about `count` pieces, in any order.
  template <class Byte>
  [[nodiscard]] std::vector<transfer_part<Byte>> cut_up(std::size_t index, const block_name& name,
                                                        std::size_t count);
  void run_transfer(const endpoint& peer, std::size_t index, const block_name& name,
                    const operation_options& options);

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
  ledger::node_memory* memory_ = nullptr;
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
