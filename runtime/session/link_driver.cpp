#include "runtime/session/link_driver.hpp"

#include <bit>

#include <fmt/core.h>

#include "base/inlining.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

constexpr auto healthy_life = std::chrono::seconds{1};
constexpr auto measuring_delay = std::chrono::milliseconds{250};
constexpr auto clock_interval = std::chrono::seconds{1};

} // namespace

link_driver::link_driver(session_state& state, actor_context& self)
    : state_{&state},
      self_{&self},
      tick_{self_->make_timer([this] { guarded([this] { check_liveness(); }); })},
      alarm_{self_->make_timer([this] { on_ready(); })},
      measuring_{self_->make_timer([this] { measure(); })},
      last_reads_due_{self_->make_timer([this] {
        guarded([this] {
          state_->protocol().out().take_back(false);
          flush();
        });
      })},
      sampler_{*state.endpoint().shard().counters, self_->loop()} {}

link_driver::~link_driver() {
  close();
}

template <class Work>
void link_driver::guarded(const Work& work) {
  self_->activate([&] {
    const auto may_fail = fallible_section{};
    work();
  });
}

void link_driver::start(negotiated_link agreed) {
  close();
  auto& loop = self_->loop();
  auto& carried = state_->protocol();
  const auto& options = state_->endpoint().node().options;
  const auto link_timeout = state_->endpoint().timeouts.get().link;
  carried.speak(state_->record().protocol);
  carried.attach(agreed.facts.epoch, std::move(agreed.log_memory),
                 state_->endpoint().shard().counters->on(agreed.facts.kind), agreed.log_capacity);
  try {
    link_ = agreed.lent.setup->start(
        std::move(agreed.connection),
        {carried, loop.events(), *this, link_timeout, std::move(agreed.tls),
         std::min(options.max_window_bytes, std::bit_floor(options.receive_budget_bytes)),
         options.congestion_control});
  } catch (...) {
    carried.detach();
    throw;
  }
  live_ = true;
  log_ = &carried.out().log();
  batch_bytes_ = link_->batch_bytes();
  asleep_ = true;
  loan_ = std::move(agreed.lent.loan);
  attempt_ = agreed.attempt;
  kind_ = agreed.facts.kind;
  started_at_ = loop.now();
  progress_at_start_ = carried.progress();
  heard_count_ = carried.heard_count();
  clock_due_ = {};
  probes_first_ = agreed.probes_first;
  liveness_.emplace(link_timeout, idle_interval(), loop.now());
  // Busy or not, a link on which the peer never starts must not be waited on for long.
  ticking_ = true;
  tick_.set(liveness_->next_check(loop.now(), true));
}

/// One end probes an idle link a little sooner, which spares the other its own probe.
duration link_driver::idle_interval() const noexcept {
  const auto interval = state_->endpoint().timeouts.get().session / 3;
  return probes_first_ ? interval / 32 * 31 : interval;
}

void link_driver::apply_timeouts() {
  if (live_) {
    liveness_->set_timeouts(state_->endpoint().timeouts.get().link, idle_interval());
    tick_.set(self_->loop().now());
  }
}

[[WEFT_FLATTEN, gnu::noinline]] void link_driver::flush_batch() {
  guarded([this] {
    if (!is_linked()) {
      self_->loop().run_at_end_of_turn(*this);
    }
    wake_up(); // First, so that a quick answer finds the link polled and need not wake the shard.
    sampler_.before_sending(state_->protocol().out());
    link_->send_batch();
  });
}

void link_driver::sent_large() {
  if (!reading_ || !live_) {
    sent();
  } else if (!is_linked()) {
    self_->loop().run_at_end_of_turn(*this);
  }
}

void link_driver::run_postponed() {
  flush();
}

void link_driver::resume() {
  guarded([this] {
    state_->protocol().in().advance();
    live_ ? after_input() : state_->endpoint().actor().send(delivery_changed{});
  });
}

void link_driver::measure() {
  if (!state_->measure()) {
    return;
  }
  measure_soon();
  // The peer may only have had no cause to report, however long link_timeout is.
  if (live_ && state_->reporter().awaits_peer()) {
    state_->protocol().probe();
    flush();
  }
}

void link_driver::measure_soon() {
  if (!measuring_.is_linked()) [[unlikely]] {
    measuring_.set(self_->loop().now() + measuring_delay);
  }
}

void link_driver::flush() {
  guarded([this] { flush_now(); });
}

void link_driver::flush_now() {
  measure_soon();
  if (!live_) {
    return;
  }
  sampler_.before_sending(state_->protocol().out());
  if (const auto now = self_->loop().now(); now >= clock_due_) [[unlikely]] {
    clock_due_ = now + clock_interval;
    state_->protocol().send_clock(clock_reading(now), false);
  }
  unlink(); // This is the flush that was put off.
  link_->flush();
  if (!live_) {
    return;
  }
  wake_up(); // An answer is likely.
  auto& carried = state_->protocol();
  if (!ticking_ && (carried.busy() || carried.input_count() != input_at_tick_)) {
    ticking_ = true;
    tick_.set(std::min(tick_.at(), liveness_->next_check(self_->loop().now(), true)));
  }
}

void link_driver::wake_up() {
  if (asleep_ && live_ && link_->begin_polling()) {
    asleep_ = false;
    persistently([this] { self_->loop().start_polling(*this); });
    if (self_->loop().is_borrowed()) {
      link_->leave_reactor();
    }
  }
}

bool link_driver::poll() {
  auto active = false;
  guarded([&] {
    reading_ = true;
    active = link_->poll();
    reading_ = false;
    if (active) {
      after_input();
    }
  });
  return active;
}

bool link_driver::park() {
  guarded([this] { link_->arm(); });
  if (live_ && poll() && (!live_ || link_->begin_polling())) {
    return false;
  }
  asleep_ = live_;
  return true;
}

void link_driver::on_ready() {
  if (!live_) {
    return;
  }
  guarded([this] {
    reading_ = true;
    link_->on_ready();
    reading_ = false;
    after_input();
  });
}

void link_driver::wake_by(time_point deadline) {
  if (deadline < alarm_.at()) {
    alarm_.set(deadline);
  }
}

void link_driver::take_back() {
  if (live_) {
    link_->take_back();
  }
  if (state_->protocol().out().take_back(live_ && link_->hears_of_reads_late())) {
    const auto due = after(self_->loop().now(), state_->endpoint().timeouts.get().link / 2);
    last_reads_due_.set(std::min(last_reads_due_.at(), due));
  }
}

[[WEFT_FLATTEN, gnu::noinline]] void link_driver::after_input() {
  auto& carried = state_->protocol();
  // Only what the peer's process has sent counts. A NIC completes sends for a process that is
  // frozen.
  if (const auto count = carried.heard_count(); std::exchange(heard_count_, count) != count) {
    liveness_->heard(self_->loop().now());
  }
  sampler_.after_input(carried.out());
  if (state_->backlog().is_waiting()) {
    state_->serve_queue();
  }
  flush_now();
  if (carried.take_new_port()) [[unlikely]] {
    state_->endpoint().actor().send(port_gained{});
  }
  if (watching_ || carried.ending()) [[unlikely]] {
    state_->endpoint().actor().send(session_changed{});
  }
}

void link_driver::check_liveness() {
  auto& carried = state_->protocol();
  const auto now = self_->loop().now();
  const bool busy = carried.busy() || !carried.started();
  const bool has_input =
      std::exchange(input_at_tick_, carried.input_count()) != carried.input_count();
  // One that is only between two operations keeps its memory.
  ticking_ = std::exchange(progress_at_tick_, carried.progress()) != carried.progress() || busy ||
             has_input;
  if (busy && link_->backlog_is_moving()) {
    liveness_->heard(now);
  }
  const auto verdict = liveness_->check(now, busy);
  if (verdict == liveness::verdict::give_up) {
    const auto limit = std::chrono::duration<double>{state_->endpoint().timeouts.get().link};
    drop({errc::link_lost, fmt::format("the peer was silent on the {} link for {:g} s",
                                       to_string(kind_), limit.count())});
    return;
  }
  tick_.set(liveness_->next_check(now, ticking_));
  link_->forget_closed_regions();
  if (!ticking_) {
    carried.out().trim();
    carried.in().trim();
    state_->endpoint().queue().trim();
    link_->trim();
  }
  if (verdict == liveness::verdict::probe) {
    carried.probe();
    flush_now();
  } else if (has_input) {
    carried.send_heartbeat(); // On a slow path, the peer's probes wait behind its data.
    flush_now();
  }
}

void link_driver::halt() noexcept {
  const auto whole = critical_section{};
  live_ = false;
  link_->halt();
  state_->protocol().detach();
  self_->loop().stop_polling(*this);
  unlink();
  tick_.cancel();
  alarm_.cancel();
}

void link_driver::drop(const error& why) {
  if (!live_) {
    return;
  }
  const auto& carried = state_->protocol();
  const bool lasted = carried.started() && self_->loop().now() - started_at_ >= healthy_life;
  loss_ = link_failed{why, kind_, attempt_, carried.started(),
                      lasted || carried.progress() != progress_at_start_};
  halt();
  state_->endpoint().actor().send(*loss_);
}

std::optional<link_failed> link_driver::reap() {
  auto lost = std::exchange(loss_, std::nullopt);
  if (lost) {
    close();
  }
  return lost;
}

void link_driver::end_session() {
  close();
  last_reads_due_.cancel();
  sampler_.end_session();
}

void link_driver::close() {
  if (live_) {
    halt();
  }
  loss_.reset();
  link_.reset();
  loan_.reset();
}

} // namespace weft::detail
