// What a service's clients see when real processes restart, freeze and die.

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <numeric>

#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"
#include "stress/pooled_client.hpp"
#include "stress/process.hpp"
#include "stress/proxy.hpp"

namespace weft::test {
namespace {

/// A file in which servers note each call that they run.
struct punch_card {
  [[nodiscard]] orders::ticket ticket(std::uint64_t number = 0) const {
    return {::getpid(), file.get(), number};
  }

  [[nodiscard]] std::vector<std::uint64_t> sorted_numbers() const {
    auto text = std::ifstream{"/proc/self/fd/" + std::to_string(file.get())};
    auto all = std::vector<std::uint64_t>{std::istream_iterator<std::uint64_t>{text}, {}};
    std::ranges::sort(all);
    return all;
  }

  descriptor file{::memfd_create("card", MFD_CLOEXEC)};
};

/// No time-out can end a session, so whatever ends one has noticed something.
runtime_options endless_sessions() {
  auto options = test_options();
  options.session_timeout = 1h;
  return options;
}

BOOST_AUTO_TEST_SUITE(service_outages)

BOOST_AUTO_TEST_CASE(pooled_servers_restart_in_turn_and_one_freezes_yet_no_call_fails_or_repeats) {
  auto processes = std::array<std::optional<peer_process>, 4>{};
  auto addresses = std::vector<std::string>{};
  for (auto& each : processes) {
    addresses.push_back(each.emplace().address());
  }
  const auto client = node{};
  const auto servers = must(pool::open(*client, addresses, {.timeout = patience()}));
  const auto member = [&](std::size_t index) {
    const auto all = servers.members();
    const auto found =
        std::ranges::find(all, must(address::parse(addresses[index])), &member_report::where);
    return found != all.end() ? *found : member_report{};
  };
  const auto await_work = [&](std::size_t index) {
    before_long([&, before = member(index).calls] { return member(index).calls > before + 200; });
  };
  const auto card = punch_card{};
  const auto stop = std::stop_source{};
  auto load = spawn(pooled_client(servers, card.ticket(), stop.get_token()));

  await_work(3);
  processes[3]->freeze();
  for (std::size_t index = 0; index < 3; ++index) {
    await_work(index);
    const auto before = member(index).peer.info().peer_incarnation;
    processes.at(index)->stop();
    std::ignore = processes.at(index).emplace(addresses[index]).address();
    await_work(index);
    BOOST_TEST(member(index).peer.info().peer_incarnation != before);
  }
  before_long([&] { return member(3).peer.status() == endpoint_status::degraded; });
  processes[3]->thaw();
  await_work(3);
  stop.request_stop();

  auto each_once = std::vector<std::uint64_t>(load.get());
  std::iota(each_once.begin(), each_once.end(), 0U);
  BOOST_TEST((card.sorted_numbers() == each_once));
}

BOOST_AUTO_TEST_CASE(calls_whose_deadlines_passed_while_the_server_was_frozen_are_not_run) {
  auto server = peer_process{};
  const auto client = node{};
  const auto peer = client.connect(server.address());
  const auto card = punch_card{};
  server.freeze();
  auto calls = std::vector<pending_reply<std::uint64_t>>{};
  while (calls.size() < 100) {
    calls.push_back(call(peer, orders::punch, card.ticket(calls.size()), {.timeout = 50ms}));
  }
  for (const auto& reply : finish(when_all(std::move(calls)))) {
    BOOST_TEST_REQUIRE(error_of(reply).cause() == errc::timed_out);
  }
  auto in_time = launch(call(peer, orders::punch, card.ticket(100), {.timeout = patience()}));
  must(sleep_for(*client, stretched(200ms)).wait()); // The server's estimate errs on the late side.
  server.thaw();
  must(in_time.get());
  BOOST_TEST(card.sorted_numbers() == std::vector<std::uint64_t>{100});
}

BOOST_AUTO_TEST_CASE(the_sessions_of_a_process_that_died_on_this_host_end_at_once) {
  auto other = peer_process{};
  const auto own = node{endless_sessions()};
  const auto dialled = own.connect(other.address());
  own->on_message(spare_id, [](message /*ignored*/) {});
  order(dialled, orders::dial, {must(address::parse(own.listen())).port, 0, 0});
  const auto accepted = own.await(event_kind::connected, 2).endpoint;
  order(dialled, orders::pause);
  const auto waiting = started{dialled.call(orders::echo, {})};
  other.kill();
  const auto why = error_of(waiting.wait());
  BOOST_TEST(why.cause() == errc::peer_restarted);
  BOOST_TEST(mentions(why, "the peer's process is gone"));
  BOOST_TEST(own.await(event_kind::closed, 1, accepted).cause.code() == errc::peer_restarted);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(proxied_services)

std::optional<fault> no_fault(std::size_t /*connection*/) {
  return std::nullopt;
}

BOOST_AUTO_TEST_CASE(a_refused_redial_ends_a_session_only_where_that_is_asked_for) {
  const auto server = node{endless_sessions()};
  const auto client = node{endless_sessions()};
  auto between = std::make_optional<proxy>(server.listen(), no_fault);
  const auto usual = client.connect(between->address());
  const auto trusting = client.connect(between->address(), {.trust_refused_redial = true});
  between.reset();
  BOOST_TEST(mentions(client.await(event_kind::reset, 1, trusting).cause, "refused a redial"));
  before_long([&] { return usual.info().last_error.cause() == errc::refused; });
  BOOST_TEST(usual.status() == endpoint_status::degraded);
  BOOST_TEST(code_of(usual.call(raw_id, {}, {.fail_fast = true}).wait()) == errc::not_sent);
  usual.close(0s);
}

BOOST_AUTO_TEST_CASE(a_drain_waits_for_a_client_that_is_away_only_if_something_is_outstanding) {
  for (const bool is_outstanding : {false, true}) {
    const auto server = node{endless_sessions()};
    const auto client = node{endless_sessions()};
    auto between = std::make_optional<proxy>(server.listen(), no_fault);
    const auto peer = client.connect(between->address());
    const auto back = server.await(event_kind::connected).endpoint;
    must(back.set_timeouts({.link = stretched(200ms)}));
    between.reset();
    server.await(event_kind::degraded);
    if (is_outstanding) {
      must(back.send(checked_id, pattern({})));
    }
    const auto drained = outcome{};
    server->drain(is_outstanding ? stretched(400ms) : 1h, drained);
    BOOST_TEST(drained.wait().code() == (is_outstanding ? errc::timed_out : errc::none));
    peer.close(0s);
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
