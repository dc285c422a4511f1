#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <caf/actor_cast.hpp>

#include <weft/actors.hpp>

// weft's own supervisors, for the host's CAF actors. The words are Erlang's.

namespace weft {

namespace detail {
struct supervisor_place;
} // namespace detail

/// Which children restart when one has exited.
enum class restart_strategy : std::uint8_t {
  one_for_one = 0,
  one_for_all = 1,
  rest_for_one = 2, ///< It, and those that were added after it.
  pool = 3, ///< One for one, among children that start and stop in no order and have a budget each.
};

enum class child_kind : std::uint8_t {
  permanent = 0, ///< Always restarted.
  transient = 1, ///< Restarted unless its reason is `normal` or `user_shutdown`.
  temporary = 2, ///< Never restarted.
};

struct supervisor_options {
  restart_strategy strategy = restart_strategy::one_for_one;
  /// At one more restart than this in a `period`, it stops its children and fails in turn.
  std::size_t intensity = 5;
  duration period = std::chrono::seconds{10};
};

struct child_options {
  child_kind kind = child_kind::permanent;
  /// After the exit message `user_shutdown`, it has this long before it is killed.
  duration stop_timeout = std::chrono::seconds{1};
};

/// Starts its children in order, stops them in reverse, and restarts them after a back-off that
/// grows from 1 ms to 1 s. It runs until stop() or its runtime's end, whatever becomes of this
/// handle. Any thread.
///
/// A name is for runtime::actors(), status and logs. It has 1 to 64 bytes, and no `/`.
class supervisor {
public:
  /// One at the top, under `runtime/host`. If it fails, it is restarted within the runtime's
  /// restart_intensity. After that it is removed, and `given_up` runs on shard 0. `system` has to
  /// outlive `node`.
  [[nodiscard]] static result<supervisor> start(caf::actor_system& system, const runtime& node,
                                                std::string name,
                                                const supervisor_options& options = {},
                                                std::function<void(const error&)> given_up = {});

  [[nodiscard]] result<supervisor> add_supervisor(std::string name,
                                                  const supervisor_options& options = {}) const;

  /// `spawn` gives the handle of a new actor. It runs on shard 0 for each life, and must not block.
  ///
  /// The handle that this gives is good over restarts: what is sent between two lives waits for the
  /// next. It is `down` once the child will not be restarted.
  template <std::invocable Spawn, class Handle = std::invoke_result_t<Spawn>>
  [[nodiscard]] result<Handle> add(const std::string& name, Spawn spawn,
                                   const child_options& options = {}) const {
    auto erased = [spawn = std::move(spawn)]() mutable {
      return caf::actor_cast<caf::strong_actor_ptr>(spawn());
    };
    return add_child(name, std::move(erased), options).map([](const caf::strong_actor_ptr& handle) {
      return caf::actor_cast<Handle>(handle);
    });
  }

  /// Stops its children and removes it, behind the scenes.
  void stop() const;

private:
  explicit supervisor(std::shared_ptr<detail::supervisor_place> place) noexcept
      : place_{std::move(place)} {}

  [[nodiscard]] result<caf::strong_actor_ptr> add_child(
      std::string name, std::function<caf::strong_actor_ptr()> spawn,
      const child_options& options) const;

  std::shared_ptr<detail::supervisor_place> place_;
};

} // namespace weft
