#include "bench_session.hpp"

#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "failure.hpp"
#include "node.hpp"
#include "plan_message.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {

bench_session::bench_session(const runtime_options& options, const std::string& address,
                             const bench::plan& plan)
    : node_{start_node(options)},
      service_{value_or_throw(node_.open_domain({.name = bench::domain_name}))} {
  if (options.threads != threading::own_threads) {
    poller_.emplace(node_.shard());
  }
  set_handlers();
  server_ = value_or_throw(service_.connect(address));

  auto patience = dial_patience{"weft bench --listen", options.session_timeout};
  const auto is_unmet = [this] { return server_.info().link == transport::none; };
  while (is_unmet()) {
    patience.check(server_);
    if (poller_) {
      node_.shard().wait(dial_patience::interval);
    } else {
      std::this_thread::sleep_for(dial_patience::interval);
    }
  }
  send_control(bench::start, bench::write_plan(plan));
}

void bench_session::set_handlers() {
  service_.on_message(bench::tally, [this](message tally) {
    const auto [received, wrong] = decode<2>(tally.bytes()).value();
    tally_ = {.received = received, .wrong = wrong};
    tally_arrived_ = true;
    wake();
  });
  service_.on_event([this](const endpoint_event& event) {
    if (event.kind == event_kind::resumed) {
      const auto lock = std::scoped_lock{mutex_};
      pauses_.push_back(event.pause);
    } else if (event.kind != event_kind::connected && event.kind != event_kind::degraded) {
      note_error(event.cause);
    }
  });
}

bench_tally bench_session::ask_tally() {
  send_control(bench::ask, {});
  return tally_;
}

region_descriptor bench_session::ask_memory() {
  // Shared, since the callback still runs if turn() throws.
  const auto answer = std::make_shared<std::promise<result<parcel>>>();
  auto answered = answer->get_future();
  insist([&] {
    return server_.call(bench::expose, {}).then([this, answer](const result<parcel>& reply) {
      answer->set_value(reply);
      wake();
    });
  });
  while (answered.wait_for(duration::zero()) != std::future_status::ready) {
    turn();
  }
  const auto reply = answered.get();
  if (!reply) {
    throw failure{"the server has no memory for this test", reply.error()};
  }
  return value_or_throw(region_descriptor::unpack(reply->bytes()));
}

std::vector<duration> bench_session::pauses() const {
  const auto lock = std::scoped_lock{mutex_};
  return pauses_;
}

void bench_session::post(std::function<void()> task) {
  check(node_.shard().post(std::move(task)));
}

void bench_session::turn() {
  if (poller_) {
    poller_->turn();
  } else {
    auto lock = std::unique_lock{mutex_};
    woken_.wait(lock, [this] { return std::exchange(wake_due_, false) || failure_; });
  }
  throw_if_failed();
}

void bench_session::await_room() {
  const auto on_room = [this](const result<>& /*the next try tells*/) { wake(); };
  if (poller_ || check(server_.when_writable(on_room))) {
    turn();
  }
  throw_if_failed();
}

void bench_session::await_completions() {
  poller_ ? turn() : static_cast<void>(check(server_.flush().wait()));
  throw_if_failed();
}

void bench_session::wake() {
  if (poller_) {
    return; // Nobody sleeps.
  }
  {
    const auto lock = std::scoped_lock{mutex_};
    wake_due_ = true;
  }
  woken_.notify_one();
}

void bench_session::throw_if_failed() const {
  if (failed_) {
    const auto lock = std::scoped_lock{mutex_};
    throw failure{failure_.code() == errc::message_too_large ? "the size is too large for this test"
                                                             : "lost the server",
                  failure_};
  }
}

void bench_session::send_control(message_id id, std::span<const std::byte> bytes) {
  tally_arrived_ = false;
  insist([&] { return server_.send(id, bytes); });
  while (!tally_arrived_) {
    turn();
  }
}

void bench_session::note_error(const error& cause) {
  const auto lock = std::scoped_lock{mutex_};
  if (!failure_) {
    failure_ = cause;
    failed_ = true;
    woken_.notify_one();
  }
}

} // namespace weft::cli
