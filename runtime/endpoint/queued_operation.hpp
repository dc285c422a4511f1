#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <utility>

#include <boost/intrusive/set_hook.hpp>

#include "base/byte_queue.hpp"
#include "runtime/queues/binding.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

enum class queued_form : std::uint8_t {
  batch, ///< Whole frames, end to end, of small operations that nobody waits to hear of.
  small,
  large,
  flush,
  put_error_ack, ///< Tells the peer that later operations no longer fail with a failed put.
  writable_wait, ///< An endpoint::when_writable. The peer sees nothing of it.
};

/// What an endpoint's queued operations add up to.
struct queue_load {
  queue_load& operator+=(const queue_load& more) noexcept {
    weight_bytes += more.weight_bytes;
    operations += more.operations;
    without_credit += more.without_credit;
    writable_waits += more.writable_waits;
    return *this;
  }

  queue_load& operator-=(const queue_load& less) noexcept {
    weight_bytes -= less.weight_bytes;
    operations -= less.operations;
    without_credit -= less.without_credit;
    writable_waits -= less.writable_waits;
    return *this;
  }

  std::size_t weight_bytes = 0; ///< Roughly their memory, but for those that wait past the limit.
  std::size_t operations = 0;   ///< A batch is one.
  std::size_t without_credit = 0;
  std::size_t writable_waits = 0;
};

/// Finds an operation in a backlog, in the order of deadlines.
struct queue_position {
  friend auto operator<=>(const queue_position&, const queue_position&) = default;

  time_point deadline = never;
  std::uint64_t place = 0; ///< Counts the operations that the backlog has taken.
};

struct queued_operation;
using operation_list = std::list<queued_operation>;

/// An operation that is accepted and has not entered its session. Its node moves from list to list
/// and is used again, so a steady flow allocates nothing.
struct queued_operation
    : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  queued_form form = queued_form::small;
  frame_header header{};
  byte_queue body{}; ///< The operation header, and a payload that was copied.
  std::size_t copied_payload_bytes = 0;
  large_source payload{}; ///< A payload that was not.
  operation op{};
  queue_load load{};       ///< Its share of the queue's.
  report_request report{}; ///< For the credit that it has yet to take.
  bool for_next_session = false;
  bool follows_failed_put = false;

  // The backlog's.
  operation_list::iterator self{};
  queue_position position{};
  std::optional<std::size_t>
      listed_bytes{}; ///< Of a transfer's ranges, once it has begun to list them.
  /// Operations up to this place, from this one on, were behind a put when that failed.
  std::uint64_t failed_put_reaches = 0;
};

} // namespace weft::detail
