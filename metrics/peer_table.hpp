#pragma once

#include <array>
#include <atomic>
#include <map>
#include <string>

#include "metrics/cell_list.hpp"
#include "metrics/counter.hpp"

namespace weft::detail {

/// What is shown of one peer, summed over the endpoints to it.
struct peer_figures {
  enum index : std::size_t {
    sent,
    received,
    reconnects,
    calls_answered,
    calls_failed,
    send_backlog, ///< From here on they are levels.
    receive_backlog,
    down,
    stalled,
    count
  };
  using values = std::array<std::uint64_t, count>;
};

/// One shard's series for each peer, up to a cap. The shard writes and any thread reads.
class peer_table {
public:
  struct cell {
    /// Odd while it is a peer's. A reader that finds it changed afterwards drops what it has read.
    /// All is sequentially consistent: it changes a few times a second at most.
    std::atomic<std::uint64_t> generation{0};
    std::array<std::atomic<char>, 256> name{};
    std::atomic<std::uint8_t> name_size{0};
    std::array<std::atomic<std::uint64_t>, peer_figures::count> figures{};
    std::size_t endpoints = 0; ///< The shard's.
  };

  /// For one more endpoint to that peer. Null if `cap` others are listed.
  [[nodiscard]] cell* join(const std::string& peer, std::size_t cap);
  void leave(const std::string& peer);

  [[nodiscard]] std::map<std::string, peer_figures::values> read() const;

private:
  cell_list<cell> cells_;
  std::map<std::string, cell_list<cell>::entry*> listed_;
};

} // namespace weft::detail
