#pragma once

#include <memory>

#include "actors/core/actor.hpp"

namespace caf {
class actor_system;
} // namespace caf

namespace weft::detail {

/// The CAF actor system in which a runtime's actors live. They must all have exited before it goes.
class caf_system {
public:
  /// Uses `borrowed`, or if that is null, a system of its own.
  explicit caf_system(caf::actor_system* borrowed);
  caf_system(const caf_system&) = delete;
  caf_system& operator=(const caf_system&) = delete;
  ~caf_system();

  /// Whether the threads that a system of its own has could start now.
  [[nodiscard]] static result<> check_room_for_own_system();

  /// Spawns a typed actor that is pinned to `loop`. `exited` is called there, exactly once.
  /// Defined for the interfaces in messages.hpp. Any thread.
  template <class Interface>
  [[nodiscard]] actor_ref<Interface> spawn(const std::shared_ptr<event_loop>& loop,
                                           behaviour_factory<Interface> make, exit_handler exited);

  [[nodiscard]] caf::actor_system& system() const noexcept { return *system_; }

private:
  struct own_system;

  std::unique_ptr<own_system> own_;
  caf::actor_system* system_;
};

} // namespace weft::detail
