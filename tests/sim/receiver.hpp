#pragma once

#include <optional>
#include <vector>

#include "sim/ledger.hpp"
#include "sim/starter.hpp"

namespace weft::sim {

/// The part of a host that takes messages by receives and claims.
class receiver {
public:
  receiver(world& home, ledger& books, session_log& sessions, starter& starts, domain node,
           session_log::life_id life)
      : world_{&home},
        books_{&books},
        sessions_{&sessions},
        starts_{&starts},
        domain_{std::move(node)},
        life_{life} {}

  // These two take from `peer` or from any source, and a message with a tag or one without.
  void post_a_receive(const endpoint& peer);
  /// The message may stay claimed until settle_claims().
  void claim_a_message(const endpoint& peer);

  /// Receives, discards or lets go of each claimed message.
  void settle_claims();

  /// Takes a few of the messages that are waiting.
  void cooperate();

private:
  void receive(const endpoint& from, std::optional<tag_pattern> wanted);
  void claim(const endpoint& from, std::optional<tag_pattern> wanted);
  [[nodiscard]] bool receive_claimed(const claimed_message& claimed);
  [[nodiscard]] std::optional<tag_pattern> any_pattern();

  world* world_;
  ledger* books_;
  session_log* sessions_;
  starter* starts_;
  domain domain_;
  session_log::life_id life_;
  std::vector<claimed_message> claims_;
};

} // namespace weft::sim
