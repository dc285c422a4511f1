#pragma once

#include "metrics/counters.hpp"
#include "runtime/shard/event_loop.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

/// Times an operation now and then, from its frame to the peer's word. The pace is the shard's, so
/// the cost depends neither on the rate nor on the number of endpoints. Shard thread only.
class latency_sampler {
public:
  static constexpr auto interval = std::chrono::milliseconds{50};

  latency_sampler(shard_counters& counters, const event_loop& loop) noexcept
      : counters_{&counters}, loop_{&loop} {}

  /// Before the link is given what was logged.
  void before_sending(outbound& out) {
    if (std::exchange(seen_, out.sent()) != out.sent() && !open_ &&
        loop_->now() >= counters_->next_latency_sample && !out.finished() &&
        (!is_request(out.last_kind()) || out.asked().is_open(out.sent() - 1))) [[unlikely]] {
      open_ = {out.sent() - 1, out.last_kind(), loop_->events().now()};
      counters_->next_latency_sample = open_->began + interval;
      if (!is_request(open_->kind)) {
        out.await_all();
      }
    }
  }

  void after_input(outbound& out) {
    if (open_ && (is_request(open_->kind) ? !out.asked().is_open(open_->number)
                                          : out.delivered() > open_->number)) [[unlikely]] {
      counters_->latency[open_->kind].observe(loop_->events().now() - open_->began);
      open_.reset();
    }
  }

  void end_session() noexcept {
    open_.reset();
    seen_ = 0;
  }

private:
  struct sample {
    message_number number;
    operation_kind kind;
    time_point began;
  };

  shard_counters* counters_;
  const event_loop* loop_;
  message_number seen_ = 0;
  std::optional<sample> open_;
};

} // namespace weft::detail
