#include "runtime/session/session_state.hpp"

#include <chrono>
#include <utility>

#include "runtime/session/link_driver.hpp"

namespace weft::detail {

namespace {

constexpr auto memory_retry_delay = std::chrono::milliseconds{20};

} // namespace

session_state::session_state(endpoint_state& endpoint)
    : endpoint_{&endpoint},
      delivery_{endpoint, *this},
      backlog_{endpoint, delivery_},
      responder_{endpoint, *this},
      reporter_{endpoint, record_} {
  begin_session();
}

void session_state::begin_session() {
  const auto& node = endpoint_->node();
  session_.emplace(node.options.window_bytes, delivery_, responder_,
                   endpoint_->shard().counters->on(transport::none));
  session_->in().set_range_list_limit(node.options.receive_budget_bytes);
  record_ = {};
  record_.own_secret = node.environment->new_secret();
  record_.outage_began_at = record_.unlinked_at = endpoint_->loop().events().now();
  if (endpoint_->paused) {
    session_->in().hold();
  }
}

void session_state::lend_to(const actor_parts& life) {
  life_ = life;
  delivery_.hold_handle(life.actor != nullptr);
}

void session_state::distrust(const error& why) noexcept {
  record_.distrust = record_.distrust ? record_.distrust : why;
  drop_link(why);
}

void session_state::fail_with_current_exception() noexcept {
  if (life_.actor != nullptr) {
    life_.actor->fail_with_current_exception(); // That calls distrust().
  } else {
    distrust(persistently([] { return current_exception_error(errc::actor_failed); }));
  }
}

void session_state::take_submissions() {
  backlog_.take();
  expect_deadline(backlog_.next_deadline());
}

[[gnu::noinline]] void session_state::serve_queue() {
  in_session([this] {
    auto& out = session_->out();
    auto usable = record_.established && !record_.distrust;
    if (usable && backlog_.has_operations() && !out.log().try_prepare()) {
      usable = false;
      expect_deadline(endpoint_->loop().now() + memory_retry_delay); // That serves the queue again.
    }
    backlog_.fail_those_that_fail_fast();
    backlog_.drain_into(usable ? &out : nullptr);
    out.complete_delivered();
    backlog_.wake_writable_waits(out);
    expect_deadline(backlog_.next_deadline());
  });
}

// NOLINTNEXTLINE(readability-make-member-function-const): it sets the timer.
void session_state::expect_deadline(time_point deadline) {
  if (life_.deadlines != nullptr && deadline < life_.deadlines->at()) {
    life_.deadlines->set(deadline);
  }
}

error session_state::expire_operations() {
  const auto now = endpoint_->loop().events().now();
  auto& out = session_->out();
  for (const auto why : {out.forbidden_gap(now), backlog_.forbidden_gap(now)}) {
    if (why != errc::none) {
      return {why, "a message that may leave no gap was given up: " + error{why}.message()};
    }
  }
  in_session([&] {
    expect_deadline(out.expire(now));
    backlog_.expire(now);
    expect_deadline(backlog_.next_deadline());
  });
  return {};
}

void session_state::update_delivery() {
  in_session([this] {
    delivery_.memory().budget().reconsider([this] {
      session_->out().asked().resume();
      if (endpoint_->paused || delivery_.over_budget()) {
        session_->in().hold();
      } else {
        session_->in().resume();
      }
    });
  });
}

void session_state::resume() {
  if (session_ && life_.driver != nullptr && !record_.distrust) { // A new life looks by itself.
    life_.driver->resume();
  }
}

void session_state::take_back() {
  if (!session_ || record_.distrust) { // The reset gives everything back.
    return;
  }
  in_session([this] {
    session_->in().take_back();
    if (life_.driver != nullptr) {
      life_.driver->take_back();
    } else {
      session_->out().take_back(false);
    }
  });
  endpoint_->actor().send(delivery_changed{});
}

void session_state::note_peer(const handshake::hello& peer) {
  const auto& own = endpoint_->node().own_presence;
  record_.peer_is_local = own && own->finds(peer.incarnation) == true;
  record_.clock.begin(peer.clock_ns, endpoint_->loop().events().now());
  reporter_.note_peer(peer);
}

void session_state::note_peer_draining() {
  if (endpoint_->status() == endpoint_status::connected) {
    endpoint_->change_info([](endpoint_info& info) { info.status = endpoint_status::draining; });
    measure();
    delivery_.emit({.kind = event_kind::draining, .cause = error{errc::peer_shutdown}});
  }
}

bool session_state::is_peer_gone() const noexcept {
  return record_.peer_is_local && record_.slot &&
         endpoint_->node().own_presence->finds(record_.slot->peer.incarnation) == false;
}

void session_state::note_link(const link_facts& added) {
  delivery_.catch_up();
  auto event = reporter_.note_link(added);
  record_.established = true;
  record_.linked = true;
  delivery_.count_on(endpoint_->shard().counters->on(added.kind));
  measure();
  endpoint_->wake_pairing_waiters();
  session_->out().asked().fail_unrepeatable();
  serve_queue();
  delivery_.emit(std::move(event));
}

void session_state::note_link_lost(const error& why, bool it_worked) {
  delivery_.catch_up();
  record_.linked = false;
  record_.link_error = why;
  record_.unlinked_at = endpoint_->loop().now();
  if (it_worked) { // A link that never worked buys no time.
    record_.outage_began_at = record_.unlinked_at;
  }
  reporter_.note_link_lost(why);
  measure();
  session_->out().asked().fail_unrepeatable();
  delivery_.emit({.kind = event_kind::degraded, .cause = why});
}

void session_state::drop_link(const error& why) const {
  if (life_.driver != nullptr) {
    life_.driver->drop(why);
  }
}

} // namespace weft::detail
