#pragma once

#include <string_view>

#include <weft/weft.hpp>

#include "units.hpp"

// The steps that the commands share. They report on standard error and throw `failure`.

namespace weft::cli {

/// What a listening command says first, followed by the address that it bound.
inline constexpr std::string_view listening_notice = "listening on ";

[[nodiscard]] runtime start_node(const runtime_options& options);

void listen_and_announce(const domain& service, std::string_view where);

/// A dialled endpoint tries for ever. This decides when a command has waited long enough.
class dial_patience {
public:
  /// How often to call check().
  static constexpr auto interval = std::chrono::milliseconds{50};

  /// `expected` names the command that should be listening.
  dial_patience(std::string_view expected, duration limit) : expected_{expected}, limit_{limit} {}

  /// Throws once the time is up, or when another try could not go better.
  void check(const endpoint& peer);

private:
  std::string_view expected_;
  duration limit_;
  clock::time_point start_ = clock::now();
  bool announced_ = false;
};

} // namespace weft::cli
