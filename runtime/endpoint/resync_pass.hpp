#pragma once

#include <cstdint>
#include <memory>
#include <optional>

namespace weft::detail {

class endpoint_state;

/// Counts an endpoint's resets.
enum class reset_number : std::uint64_t {};

/// What lets the handle from endpoint::begin_resync through a gate that a reset has shut.
///
/// A handle is only a shared_ptr, and its layout is fixed. So that one has a control block of its
/// own, whose deleter is the pass, and the gate looks for it only when it is shut.
struct resync_pass {
  /// The reset that `handle` is for, if it has a pass.
  [[nodiscard]] static std::optional<reset_number> in(
      const std::shared_ptr<endpoint_state>& handle) noexcept {
    const auto* found = std::get_deleter<resync_pass>(handle);
    return found != nullptr ? std::optional{found->reset} : std::nullopt;
  }

  void operator()(endpoint_state* /*same*/) noexcept { endpoint.reset(); }

  std::shared_ptr<endpoint_state> endpoint;
  reset_number reset;
};

/// The handle that an operation was started through.
using caller_handle = std::shared_ptr<endpoint_state>;

} // namespace weft::detail
