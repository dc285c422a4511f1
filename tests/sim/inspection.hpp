#pragma once

#include <cstdint>

#include <weft/weft.hpp>

// What no host can see. It shows that a run has reached the paths that it is meant to test.

namespace weft::sim {

/// How an accepted operation got into its endpoint.
enum class entry_path : std::uint8_t {
  written_at_once,
  waits_for_room,   ///< The shard's thread found the queue empty, and no room in the session.
  queued_behind,    ///< The shard's thread found the queue in use, or no session.
  queued_from_afar, ///< The caller is not the shard's thread.
};

[[nodiscard]] const char* name_of(entry_path path);

/// Made just before an operation is started, on the same thread.
class entry_watch {
public:
  explicit entry_watch(const endpoint& peer);

  /// The operation has been accepted.
  [[nodiscard]] entry_path path() const;

private:
  const endpoint* peer_;
  bool was_clear_;
};

[[nodiscard]] bool has_grown_window(const endpoint& peer);

/// Tells endpoints apart as they are now. Two that merge later have had two queues.
[[nodiscard]] const void* queue_of(const endpoint& peer);

/// Whether completions are waiting for a turn that has time for them.
[[nodiscard]] bool holds_callbacks(const endpoint& peer);

} // namespace weft::sim
