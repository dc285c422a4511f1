#pragma once

#include <string>

#include "sim/inspection.hpp"
#include "sim/thread_crew.hpp"
#include "sim/world.hpp"

namespace weft::sim {

/// Counts the styles and paths by which operations were accepted, and how they were interleaved.
class start_tally {
public:
  /// `what` is the kind of operation.
  start_tally(world& home, const char* what) noexcept : world_{&home}, what_{what} {}

  void accepted(const endpoint& peer, const char* style, entry_path path) {
    const auto thread = thread_crew::current();
    count(std::string{"by "} + style + " " + name_of(path));
    // Every turn moves the clock, so nothing has left the queue since the last operation.
    const bool follows = queue_of(peer) == last_queue_ && world_->now() == last_at_;
    if (follows && thread != last_thread_) {
      count(std::string{"after another thread's, "} + name_of(path));
    }
    if (follows && one_waits_) {
      count("behind one that waits for room");
    }
    if (thread != 0 && path == entry_path::written_at_once) {
      count("written by a thread that took the shard over");
    }
    one_waits_ = (follows && one_waits_) || path == entry_path::waits_for_room;
    last_queue_ = queue_of(peer);
    last_at_ = world_->now();
    last_thread_ = thread;
  }

private:
  void count(const std::string& how) { world_->count(what_ + (" " + how)); }

  world* world_;
  const char* what_;
  const void* last_queue_ = nullptr;
  time_point last_at_;
  thread_index last_thread_ = 0;
  bool one_waits_ = false;
};

} // namespace weft::sim
