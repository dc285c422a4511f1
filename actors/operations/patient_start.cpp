// Starts the operations of coroutines and blocking calls, which wait for room.

#include <limits>

#include <weft/pending.hpp>

#include "actors/operations/send_path.hpp"

namespace weft::detail {
namespace {

/// An operation that waits for room, with what is left of its time.
struct patient_start : std::enable_shared_from_this<patient_start> {
  patient_start(order described, any_callback callback)
      : wanted{std::move(described)}, done{std::move(callback)} {
    deadline = after(now(), wanted.options.timeout.value_or(duration::max()));
  }

  [[nodiscard]] time_point now() const { return wanted.peer->loop().events().now(); }

  [[nodiscard]] const operation_options& remaining() {
    wanted.options.timeout = deadline == never ? std::nullopt : std::optional{deadline - now()};
    return wanted.options;
  }

  [[nodiscard]] result<> wait_for_room() {
    auto op = operation{
        completion{[self = shared_from_this()](const result<>& room) { self->try_again(room); }}};
    set_limits(*wanted.peer, op, remaining());
    // Any number may wait: each is a coroutine or a thread that the host has already paid for.
    return enqueue(*wanted.peer, [&](intake& queue) {
      return queue.push_writer(wanted.peer, op, std::numeric_limits<std::size_t>::max());
    });
  }

  void try_again(const result<>& room) {
    std::ignore = remaining();
    auto started = room.and_then([&] { return start(wanted, done); });
    if (room && !started && started.error().code() == errc::would_block) {
      started = unless_out_of_memory([&] { return wait_for_room(); });
    }
    if (!started) {
      fail_callback(done, persistently([&] { return because(errc::not_sent, started.error()); }));
    }
  }

  order wanted;
  any_callback done;
  time_point deadline;
};

} // namespace

result<> start_patiently(order wanted, any_callback done) {
  auto started = start(wanted, done);
  if (started || started.error().code() != errc::would_block || wanted.what > order::verb::flush) {
    return started;
  }
  return unless_out_of_memory([&] {
    return std::make_shared<patient_start>(std::move(wanted), std::move(done))->wait_for_room();
  });
}

result<> check_may_block(const order& wanted) {
  if (!wanted.peer && !wanted.home) {
    return fail(errc::closed);
  }
  return (wanted.peer ? wanted.peer->node() : wanted.home->node()).check_may_block();
}

} // namespace weft::detail
