#pragma once

#include <chrono>
#include <utility>

#include "sim/model.hpp"
#include "sim/world.hpp"

namespace weft::sim {

/// Makes a few handlers and callbacks take longer than a turn may. The clock is the whole world's,
/// so the other nodes stand still meanwhile.
class slow_callbacks {
public:
  /// Half of the runs have none.
  slow_callbacks(world& home, model& oracle)
      : world_{&home}, model_{&oracle}, left_{home.one_in(2) ? max_per_run : 0} {}

  /// For the end of a handler, or of the callback of a success.
  void maybe_take_long() {
    if (left_ == 0 || !world_->one_in(40)) {
      return;
    }
    --left_;
    took_long_ = true;
    const auto began = world_->now();
    world_->advance_to(began + longest_turn + world_->some_time(std::chrono::milliseconds{50}));
    model_->stood_still(began.time_since_epoch(), world_->now().time_since_epoch());
    world_->count("slow callback");
  }

  /// Whether one has taken long since the last call.
  [[nodiscard]] bool take_news() noexcept { return std::exchange(took_long_, false); }

  void heal() noexcept { left_ = 0; }

private:
  static constexpr int max_per_run = 5;
  static constexpr duration longest_turn = std::chrono::milliseconds{250}; // link_timeout / 8

  world* world_;
  model* model_;
  int left_;
  bool took_long_ = false;
};

} // namespace weft::sim
