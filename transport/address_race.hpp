#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include <weft/address.hpp>

#include "base/time.hpp"
#include "transport/network.hpp"
#include "transport/reactor.hpp"

namespace weft::detail {

/// Puts the two address families in turn, beginning with that of the first (RFC 8305, section 4).
[[nodiscard]] std::vector<address> interleave_families(const std::vector<address>& best_first);

/// Gets one TCP connection from a name's addresses, without waiting out those that never answer.
///
/// As in RFC 8305, section 5, each is dialled 250 ms after the one before it, or at once if that
/// has failed. Earlier dials go on meanwhile, and the first to connect wins.
class address_race {
public:
  struct winner {
    address where;
    std::unique_ptr<stream> connection;
  };

  /// `watcher` is told when a dial may have ended. `candidates` is not empty.
  address_race(network& net, std::vector<address> candidates, reactor& events, io_watcher& watcher)
      : net_{&net}, events_{&events}, watcher_{&watcher}, candidates_{std::move(candidates)} {}

  /// Empty while there is no winner, and the last error once all have failed. Call it first of all,
  /// when the watcher is told, and at next_dial_at().
  [[nodiscard]] result<std::optional<winner>> advance(time_point now);

  [[nodiscard]] time_point next_dial_at() const noexcept {
    return dialled_ < candidates_.size() ? next_dial_at_ : never;
  }

  /// Whether `where` is a candidate that has not failed.
  [[nodiscard]] bool is_in_the_running(const address& where) const;

  /// Whether nothing listened at `where`.
  [[nodiscard]] bool was_refused(const address& where) const;

private:
  struct runner {
    winner dialling;
    io_watch watch;
  };

  void note_failure(const address& where, const error& why);

  network* net_;
  reactor* events_;
  io_watcher* watcher_;
  std::vector<address> candidates_;
  std::size_t dialled_ = 0;
  time_point next_dial_at_{};
  std::list<runner> runners_;
  error last_error_;
  std::vector<address> refused_;
};

} // namespace weft::detail
