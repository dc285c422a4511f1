#pragma once

#include <cstdint>
#include <memory>

namespace weft::detail {

class endpoint_state;

/// The handle that an operation was started through.
using caller_handle = std::shared_ptr<endpoint_state>;

/// Counts an endpoint's resets.
enum class reset_number : std::uint64_t {};

/// What lets a handle's operations through a gate that is shut.
///
/// A handle is only a shared_ptr, and its layout is fixed. So such a handle has a control block of
/// its own, whose deleter is the pass, and the gate looks for that only when it is shut.
template <class Ticket>
struct gate_pass {
  [[nodiscard]] static caller_handle attach(const caller_handle& plain, Ticket ticket) {
    return {plain.get(), gate_pass{plain, std::move(ticket)}};
  }

  /// Null if `handle` has no pass of this kind.
  [[nodiscard]] static const Ticket* in(const caller_handle& handle) noexcept {
    const auto* found = std::get_deleter<gate_pass>(handle);
    return found != nullptr ? &found->ticket : nullptr;
  }

  void operator()(endpoint_state* /*same*/) noexcept {
    ticket = {};
    endpoint.reset();
  }

  caller_handle endpoint;
  Ticket ticket;
};

/// Of endpoint::begin_resync: for the gate that one reset has shut.
using resync_pass = gate_pass<reset_number>;

/// Puts off the end of an orderly close for as long as it exists. Its deleter tells the actor.
using session_hold = std::shared_ptr<void>;

/// Of endpoint::hold_open: for the gate that an orderly close has shut.
using hold_pass = gate_pass<session_hold>;

} // namespace weft::detail
