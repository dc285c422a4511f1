#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "stress/descriptor.hpp"
#include "stress/peer_orders.hpp"
#include "support/node.hpp"

namespace weft::test {

/// A peer that seems remote cannot be known to be gone, so its death looks like a broken link.
enum class whereabouts : bool { local, remote };

/// A running stress_peer. Each signal returns only once it has had its effect, and ends the test if
/// the process turns out to have met another fate.
class peer_process {
public:
  peer_process() : peer_process{"127.0.0.1:0"} {}
  explicit peer_process(whereabouts seems) : peer_process{"127.0.0.1:0", seems} {}
  explicit peer_process(const std::string& listen_at, whereabouts seems = whereabouts::local);
  peer_process(const peer_process&) = delete;
  peer_process& operator=(const peer_process&) = delete;
  ~peer_process();

  /// Waits until it listens.
  [[nodiscard]] const std::string& address();

  [[nodiscard]] pid_t id() const noexcept { return id_; }

  void freeze();
  void thaw() const;
  void kill();
  /// For a peer that was ordered to kill itself.
  void await_death();
  /// Has it leave in order, which under a sanitizer also collects its verdict.
  void stop();

private:
  void signal(int number) const;
  int await_status(int options);

  pid_t id_ = 0; ///< Zero once it has been reaped.
  descriptor input_;
  descriptor output_;
  std::string address_;
};

/// Runs a program from PATH, and ends the test unless it succeeds.
void run(const std::vector<std::string>& command);

/// Sends one of peer_orders.hpp, and does not wait for it to be carried out.
void order(const endpoint& peer, message_id what, const std::vector<std::uint64_t>& words = {},
           place where = place::current());

/// Asks the peer to stream checked messages back, from index 0.
void order_stream(const endpoint& peer, const stream_plan& plan, place where = place::current());

/// Whether the peer has exactly `count` checked messages, whole and in order.
[[nodiscard]] bool peer_confirms(const endpoint& peer, std::uint64_t count,
                                 place where = place::current());

} // namespace weft::test
