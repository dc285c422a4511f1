#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "switchboard.hpp"

namespace weft::detail::remote {

/// What a port offers.
struct offer {
  caf::actor_id actor = 0; ///< 0 for none.
  std::set<std::string> signatures{};
};

/// What a dial has found.
struct introduction {
  caf::node_id node{};
  caf::strong_actor_ptr actor{};
  std::set<std::string> signatures{};
};

/// The ports at which a middleman listens, and the call by which a dialler learns what one offers.
/// Any thread.
class ports {
public:
  /// Sets the domain's handler. The domain's runtime has to end before this does.
  ports(caf::actor_system& system, domain node, switchboard& board, duration dial_timeout);

  /// `host` may be null.
  [[nodiscard]] caf::expected<std::uint16_t> open(offer offered, std::uint16_t port,
                                                  const char* host);

  /// Closes those that fit both: port 0 and an empty `actor` fit any. False if there was none.
  bool close(std::uint16_t port, std::optional<caf::actor_id> actor);

  /// `done` runs once: on a shard, or inside this call.
  void dial(const std::string& host, std::uint16_t port,
            const std::function<void(caf::expected<introduction>)>& done);

private:
  struct bound_port {
    std::string host;             ///< As it was asked for.
    std::optional<offer> offered; ///< Empty once it has been closed.
  };

  void introduce(request asked);
  [[nodiscard]] caf::expected<introduction> meet(const endpoint& session,
                                                 const result<parcel>& reply);

  caf::actor_system* system_;
  domain node_;
  switchboard* board_;
  duration dial_timeout_;

  std::mutex mutex_;
  std::map<std::uint16_t, bound_port> bound_;
};

} // namespace weft::detail::remote
