#pragma once

#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include <weft/task.hpp>

#include "reporter.hpp"

namespace weft::libfabric {

/// What a write or an atomic with remote CQ data sends after itself. A message fails with the puts
/// before it, so the peer gets this only if the data is there.
struct remote_data {
  std::uint64_t data = 0;
  std::uint64_t length = 0;
  std::uint64_t is_atomic = 0;
};

/// Several operations of weft's that are one for the program. It is reported when all have ended,
/// with the first failure.
///
/// Only the first can be refused. The others wait for room, since the whole can then no longer be.
class operation_group {
public:
  operation_group(const reporter& told, void* context)
      : state_{std::make_shared<state>(told, context)} {}

  /// The value of `operation`, if it has one, is copied to `found`.
  template <class T>
  [[nodiscard]] result<> add(pending<T> operation, void* found = nullptr) {
    if (state_->has_started) {
      spawn(run(state_, std::move(operation), found));
      return {};
    }
    state_->has_started = true;
    auto started = operation.then(
        [shared = state_, found](const result<T>& outcome) { shared->note(outcome, found); });
    if (!started) {
      state_->has_started = false;
    }
    return started;
  }

  [[nodiscard]] result<> add_remote_data(const weft::endpoint& peer, const remote_data& sent);

private:
  struct state {
    state(const reporter& to, void* operation) noexcept : told{&to}, context{operation} {}
    state(const state&) = delete;
    state& operator=(const state&) = delete;
    ~state();

    template <class T>
    void note(const result<T>& outcome, [[maybe_unused]] void* found) {
      if (!outcome) {
        note_failure(outcome.error());
      } else if constexpr (!std::is_void_v<T>) {
        std::memcpy(found, &*outcome, sizeof(T));
      }
    }

    void note_failure(const error& why);

    const reporter* told;
    void* context;
    bool has_started = false;
    std::atomic<bool> has_failed{false};
    error failure;
  };

  template <class T>
  static task<> run(std::shared_ptr<state> shared, pending<T> operation, void* found) {
    const auto outcome = co_await operation;
    shared->note(outcome, found);
  }

  std::shared_ptr<state> state_;
};

} // namespace weft::libfabric
