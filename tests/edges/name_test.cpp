#include <netdb.h>

#include <condition_variable>

#include <boost/test/unit_test.hpp>

#include <weft/pool.hpp>

#include "edges/serving.hpp"
#include "edges/sockets.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "transport/address_race.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Answers for the names that end in `.test`, in place of the C library.
class name_server {
public:
  /// Never destroyed, since a look-up's thread may outlive the tests.
  static name_server& only() {
    static auto* const made = new name_server;
    return *made;
  }

  /// With no addresses, look-ups fail.
  void answer(const std::string& name, std::vector<std::string> hosts) {
    const auto lock = std::scoped_lock{mutex_};
    answers_[name] = std::move(hosts);
    changed_.notify_all();
  }

  /// Look-ups wait for the next answer(), as do those of a name that has had none.
  void stall(const std::string& name) {
    const auto lock = std::scoped_lock{mutex_};
    answers_.erase(name);
  }

  std::vector<std::string> look_up(const std::string& name) {
    auto lock = std::unique_lock{mutex_};
    changed_.wait(lock, [&] { return answers_.contains(name); });
    return answers_[name];
  }

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::vector<std::string>> answers_;
};

struct named_server {
  named_server() { serve_echoes(*server); }

  [[nodiscard]] std::string at(const std::string& host) const { return to_string({host, port}); }

  name_server& names = name_server::only();
  node server;
  std::uint16_t port = must(address::parse(server.listen())).port;
};

} // namespace

extern "C" int __real_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**);

extern "C" int __wrap_getaddrinfo(const char* name, const char* port, const addrinfo* hints,
                                  addrinfo** found) {
  if (!std::string_view{name}.ends_with(".test") || (hints->ai_flags & AI_NUMERICHOST) != 0) {
    return __real_getaddrinfo(name, port, hints, found);
  }
  const auto hosts = name_server::only().look_up(name);
  for (const auto& host : hosts) {
    __real_getaddrinfo(host.c_str(), port, hints, found);
    found = &(*found)->ai_next;
  }
  return hosts.empty() ? EAI_AGAIN : 0;
}

BOOST_FIXTURE_TEST_SUITE(names, named_server)

BOOST_AUTO_TEST_CASE(a_pool_has_all_the_addresses_of_a_name_as_they_change) {
  const auto client = node{};
  const auto others = std::array<node, 2>{};
  std::ignore = others[0].listen(at("127.0.0.2"));
  std::ignore = others[1].listen(at("127.0.0.3"));
  names.answer("pool.test", {"127.0.0.1", "127.0.0.2"});
  const auto servers = must(pool::open(*client, {at("pool.test")}, {.resolve_interval = 1ms}));
  const auto await_hosts = [&](const std::string& wanted) {
    eventually([&] {
      auto hosts = std::string{};
      for (const auto& each : servers.members()) {
        hosts += each.status == member_status::ready ? each.where.host + " " : "? ";
      }
      return hosts == wanted;
    });
  };
  await_hosts("127.0.0.1 127.0.0.2 ");
  names.answer("pool.test", {"127.0.0.3", "127.0.0.1"});
  await_hosts("127.0.0.1 127.0.0.3 ");
  BOOST_TEST(others[0].await(event_kind::closed).cause.code() == errc::peer_closed);
  names.answer("pool.test", {});
  must(sleep_for(*client, 300ms).wait()); // Several look-ups fail meanwhile.
  await_hosts("127.0.0.1 127.0.0.3 ");
}

BOOST_AUTO_TEST_CASE(a_look_up_may_take_longer_than_a_handshake) {
  auto options = test_options();
  options.handshake_timeout = stretched(200ms);
  const auto client = node{options};
  const auto peer = must(client->connect(at("slow.test")));
  const auto early = peer.call(echo_id, {}, {.timeout = 3 * options.handshake_timeout}).wait();
  BOOST_TEST(code_of(early) == errc::not_sent);
  BOOST_TEST(client.metric("weft_failed_dials_total") == 0U);
  names.answer("slow.test", {"127.0.0.1"});
  BOOST_TEST(!echo(peer));
}

BOOST_AUTO_TEST_CASE(a_session_resumes_where_its_peer_was_while_look_ups_fail_or_stall) {
  names.answer("store.test", {"127.0.0.1"});
  const auto client = node{};
  const auto peer = client.connect(at("store.test"));
  names.answer("store.test", {});
  peer.drop_link();
  client.await(event_kind::resumed, 1);
  names.stall("store.test");
  for (const auto count : {2U, 3U}) {
    peer.drop_link();
    client.await(event_kind::resumed, count);
  }
  BOOST_TEST(!echo(peer));
  names.answer("store.test", {});
}

BOOST_AUTO_TEST_CASE(a_stranger_at_an_address_that_could_not_be_looked_up_again_ends_no_session) {
  const auto stranger = node{};
  std::ignore = stranger.listen(at("127.0.0.2"));
  names.answer("moved.test", {"127.0.0.1"});
  const auto client = node{};
  const auto peer = client.connect(at("moved.test"));
  detail::endpoint_state::of(peer).remember({.numeric = {{"127.0.0.2", port}}});

  names.stall("moved.test");
  peer.drop_link();
  eventually([&] { return mentions(peer.info().last_error, "another process"); });
  names.answer("moved.test", {"127.0.0.1"});
  BOOST_TEST(!echo(peer));
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_CASE(a_stranger_at_one_old_address_does_not_make_it_forget_the_others) {
  const auto stranger = node{};
  std::ignore = stranger.listen(at("127.0.0.2"));
  names.answer("two.test", {"127.0.0.1"});
  const auto client = node{};
  const auto peer = client.connect(at("two.test"));
  detail::endpoint_state::of(peer).remember(
      {.numeric = {{"127.0.0.2", port}, {"127.0.0.1", port}}});

  names.answer("two.test", {});
  peer.drop_link();
  client.await(event_kind::resumed);
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_CASE(a_name_that_failed_at_once_does_not_wait_behind_those_that_stall) {
  const auto client = node{};
  auto peers = std::vector<endpoint>{};
  const auto fail_once = [&](const std::string& name) {
    names.answer(name, {});
    const auto& peer = peers.emplace_back(must(client->connect(at(name))));
    eventually([&] { return static_cast<bool>(peer.info().last_error); });
  };
  for (int index = 0; index < 40; ++index) {
    fail_once("dying-" + std::to_string(index) + ".test");
    names.stall(peers.back().info().peer_address.host);
  }
  fail_once("back.test");
  names.answer("back.test", {"127.0.0.1"});
  BOOST_TEST(!echo(peers.back()));
  for (const auto& peer : peers) {
    names.answer(peer.info().peer_address.host, {});
  }
}

BOOST_AUTO_TEST_CASE(stalled_names_hold_up_no_other) {
  const auto client = node{};
  auto stalled = std::vector<endpoint>{};
  for (int index = 0; index < 100; ++index) {
    stalled.push_back(must(client->connect(at("stalled-" + std::to_string(index) + ".test"))));
  }
  names.answer("quick.test", {"127.0.0.1"});
  BOOST_TEST(!echo(client.connect(at("quick.test"))));
  for (const auto& peer : stalled) {
    names.answer(peer.info().peer_address.host, {});
  }
}

BOOST_AUTO_TEST_CASE(addresses_that_refuse_or_never_answer_are_overtaken) {
  const auto hole = black_hole{{"127.0.0.2", port}};
  names.answer("many.test", {"127.0.0.2", "127.0.0.3", "127.0.0.1"});
  auto options = test_options();
  options.handshake_timeout = 1h;
  const auto client = node{options};
  BOOST_TEST(!echo(client.connect(at("many.test"))));
  BOOST_TEST(client.metric("weft_failed_dials_total") == 0U);
  options.handshake_timeout = patience();
  BOOST_TEST(must(query_status(at("many.test"), options)).peers.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_session_goes_back_to_the_address_that_it_had) {
  const auto other = node{};
  std::ignore = other.listen(at("127.0.0.2"));
  names.answer("pair.test", {"127.0.0.1", "127.0.0.2"});
  const auto client = node{};
  const auto peer = client.connect(at("pair.test"));
  names.answer("pair.test", {"127.0.0.2", "127.0.0.1"});
  peer.drop_link();
  client.await(event_kind::resumed);
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_CASE(the_two_families_take_turns) {
  const auto six = [](int last) { return address{"2001:db8::" + std::to_string(last), 1}; };
  const auto four = [](int last) { return address{"192.0.2." + std::to_string(last), 1}; };
  BOOST_TEST((detail::interleave_families({six(1), six(2), six(3), four(1), four(2)}) ==
              std::vector{six(1), four(1), six(2), four(2), six(3)}));
  BOOST_TEST((detail::interleave_families({four(1), four(2), six(1)}) ==
              std::vector{four(1), six(1), four(2)}));
}

BOOST_AUTO_TEST_SUITE_END()
