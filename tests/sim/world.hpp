#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "transport/network.hpp"

namespace weft::sim {

using detail::io_handle;
using detail::time_point;

using node_index = std::size_t;

/// Two networks join the nodes, and fail apart: IP, and a faster fabric that stands for RDMA.
enum class wire : std::uint8_t { ip, fabric };

enum class pipe_fault : std::uint8_t { cut, cut_one_end, stall, half_close };
inline constexpr std::size_t pipe_fault_count = 4;

/// The handshake's seven messages, and the first frames after them.
inline constexpr std::size_t handshake_steps = 8;

/// How often each named thing happened.
using tally = std::map<std::string, std::uint64_t>;

struct connection;

/// Virtual time, chance, and the wires between the nodes. All of a run follows from its seed.
class world {
public:
  explicit world(std::uint64_t seed) : random_{seed} {}

  [[nodiscard]] time_point now() const noexcept { return now_; }
  void advance_to(time_point time) noexcept { now_ = std::max(now_, time); }

  /// When a pipe next changes by itself.
  [[nodiscard]] time_point next_arrival() const;

  [[nodiscard]] std::uint64_t random() { return random_(); }
  [[nodiscard]] std::size_t below(std::size_t bound) { return random_() % bound; }
  [[nodiscard]] bool one_in(std::size_t odds) { return below(odds) == 0; }

  /// Up to `longest`, with short times as likely as long ones are rare.
  [[nodiscard]] duration some_time(duration longest);

  void count(const std::string& what, std::uint64_t times = 1) { happened_[what] += times; }
  [[nodiscard]] const tally& happened() const noexcept { return happened_; }

  // What the nodes use.

  [[nodiscard]] std::unique_ptr<detail::listener> listen(node_index node);
  [[nodiscard]] std::unique_ptr<detail::stream> dial(node_index from, node_index to);

  /// One end of a fabric connection, and the ticket for which claim() gives the other.
  [[nodiscard]] std::pair<std::unique_ptr<detail::stream>, std::uint64_t> open_fabric(
      node_index from);
  [[nodiscard]] std::unique_ptr<detail::stream> claim(std::uint64_t ticket, node_index to);

  [[nodiscard]] bool is_ready(io_handle handle, detail::interest events) const;

  /// Whether this set-up step is to fail.
  [[nodiscard]] bool fails(const std::string& step);

  /// Whether datagrams are being lost, repeated and reordered.
  [[nodiscard]] bool spoils_datagrams() const noexcept { return spoils_datagrams_; }

  // Faults.

  void spoil_datagrams() noexcept { spoils_datagrams_ = true; }

  /// Does nothing if there is no connection to hurt.
  void hurt_a_connection(pipe_fault fault);

  /// The fault strikes the next connection that gets as far as that message.
  void lay_trap(std::size_t step, pipe_fault fault) { traps_.emplace(step, fault); }

  void partition(wire which, node_index from, node_index to, duration length);
  void fail_setup_steps(std::size_t count) { failing_steps_ += count; }

  /// Plays a finished handshake again on a new connection, as a confused middlebox might.
  void replay_a_handshake();

  /// The node's connections die, with or without a word to their peers, and it can open no more.
  void pull_the_plug(node_index node, bool silently);
  void plug_in(node_index node) { unplugged_.erase(node); }

  /// Ends every fault that lasts.
  void heal();

private:
  /// Lower handles are the descriptors of real shm links.
  static constexpr int first_handle = 1 << 20;

  class socket;
  class door;

  struct recording {
    node_index from;
    node_index to;
    std::vector<std::string> messages;
  };

  [[nodiscard]] std::shared_ptr<connection> connect(wire which, node_index from, node_index to);
  [[nodiscard]] time_point blocked_until(const connection& link, std::size_t sender) const;
  void hurt(connection& link, pipe_fault fault);
  void note_write(connection& link, std::size_t sender, const std::string& bytes);

  std::mt19937_64 random_;
  time_point now_{std::chrono::seconds{1}};
  tally happened_;
  int next_handle_ = first_handle;
  std::map<io_handle, std::function<bool(detail::interest)>> handles_;
  std::vector<std::weak_ptr<connection>> connections_;
  std::map<node_index, door*> doors_;
  std::map<std::uint64_t, std::weak_ptr<connection>> unclaimed_;
  std::map<std::tuple<wire, node_index, node_index>, time_point> partitions_;
  std::map<std::size_t, pipe_fault> traps_;
  std::set<node_index> unplugged_;
  std::vector<recording> recordings_;
  std::size_t failing_steps_ = 0;
  bool spoils_datagrams_ = false;
};

[[nodiscard]] address address_of(node_index node);

} // namespace weft::sim
