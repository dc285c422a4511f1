#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "stress/descriptor.hpp"
#include "support/pattern.hpp"
#include "support/waiting.hpp"

namespace weft::test {

enum class heading : std::uint8_t { to_server, to_client };

enum class measure : std::uint8_t { handshake_messages, frames, bytes };

enum class mishap : std::uint8_t {
  cut,          ///< Resets both connections.
  hold,         ///< Passes nothing more on that way, not even the end, until proxy::release.
  unknown_type, ///< Gives the next frame a type that does not exist.
  huge_size,    ///< Gives the next frame a size that none may have.
};

/// What happens to one connection, once `after` of `counting` have gone the given way.
struct fault {
  mishap what = mishap::cut;
  heading way = heading::to_server;
  measure counting = measure::bytes;
  std::size_t after = 0;
};

/// A TCP proxy on loopback that knows where weft's handshake messages and frames begin.
class proxy {
public:
  /// Runs on the proxy's thread, with the count of earlier connections.
  using fault_plan = std::function<std::optional<fault>(std::size_t)>;

  struct record {
    std::vector<std::chrono::steady_clock::time_point> accepted;
    std::size_t faults_fired = 0;
    std::size_t ended = 0;
    /// Every handshake message that the first connection's client sent.
    byte_vector first_request;
  };

  proxy(const std::string& server_address, fault_plan plan);
  proxy(const proxy&) = delete;
  proxy& operator=(const proxy&) = delete;
  ~proxy();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const watched<record>& seen() const { return seen_; }

  /// Lets all that is held go on its way.
  void release() const;

  /// Sends the first connection's request to the server again, on a connection of its own, and
  /// waits for the server to hang up.
  void repeat_first_request() const;

private:
  void relay(const std::stop_token& stop);

  std::uint16_t server_port_;
  fault_plan plan_;
  descriptor listener_;
  descriptor signal_;
  std::string address_;
  watched<record> seen_;
  std::jthread thread_;
};

/// A plan in which only the first connection meets a fault.
[[nodiscard]] proxy::fault_plan only_first(fault planned);

} // namespace weft::test
