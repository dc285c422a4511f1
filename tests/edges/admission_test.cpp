#include <deque>

#include <boost/test/unit_test.hpp>

#include "edges/serving.hpp"
#include "edges/sockets.hpp"
#include "runtime/admission/dial_window.hpp"
#include "runtime/admission/key_exchange_pacer.hpp"
#include "runtime/admission/storm_detector.hpp"
#include "security/raw_peer.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

using detail::dial_window;
using detail::key_exchange_pacer;

/// A pacer whose key exchanges each take a whole turn.
struct paced_shard {
  explicit paced_shard(duration handshake_timeout) : pacer{loop, handshake_timeout} {
    loop.owner().take();
    loop.turn();
  }

  void enqueue(char name, bool resuming) {
    pacer.enqueue(tickets.emplace_back([this, name] {
      begun += name;
      dawdle(1ms);
    }),
                  resuming);
  }

  detail::event_loop loop{must(detail::make_epoll_reactor()), 0s, 1h};
  key_exchange_pacer pacer;
  std::deque<key_exchange_pacer::ticket> tickets;
  std::string begun;
};

} // namespace

BOOST_AUTO_TEST_SUITE(admission)

BOOST_AUTO_TEST_CASE(a_turn_begins_one_costly_handshake_and_resumptions_get_seven_in_eight) {
  auto shard = paced_shard{1h};
  for (const char name : std::string{"abc"}) {
    shard.enqueue(name, false);
  }
  for (const char name : std::string{"012345678"}) {
    shard.enqueue(name, true);
  }
  for (std::size_t turns = 1; turns <= 12; ++turns) {
    shard.loop.turn();
    BOOST_TEST(shard.begun.size() == turns);
  }
  BOOST_TEST(shard.begun == "0123456a78bc");
}

BOOST_AUTO_TEST_CASE(a_handshake_whose_peer_is_about_to_give_up_goes_last) {
  auto shard = paced_shard{400ms};
  shard.enqueue('a', true);
  shard.enqueue('b', true);
  shard.enqueue('c', true);
  dawdle(300ms);
  shard.loop.turn();
  shard.enqueue('d', false);
  eventually([&] { return shard.loop.turn(), shard.begun.size() == 4; });
  BOOST_TEST(shard.begun == "cdba");
}

BOOST_AUTO_TEST_CASE(the_dial_window_follows_the_peer_and_admits_resumptions_first) {
  const auto now = detail::time_point{1h};
  auto window = dial_window{5s};
  auto places = std::list<dial_window::place>{};
  const auto add = [&](const std::string& where, bool resuming) -> auto& {
    return places.emplace_back(window, where, resuming, [] {});
  };
  const auto under_way = [&] {
    return std::ranges::count_if(places, &dial_window::place::is_admitted);
  };
  const auto finish = [&](int count, duration taken, bool welcomed) {
    for (; count != 0; --count) {
      const auto oldest = std::ranges::find_if(places, &dial_window::place::is_admitted);
      oldest->report(now, taken, welcomed);
      places.erase(oldest);
    }
  };
  for (int count = 0; count < 2000; ++count) {
    add("a", false);
  }
  const auto& resumption = add("a", true);
  BOOST_TEST(under_way() == 8);
  BOOST_TEST((dial_window::place{window, "b", false, [] {}}.is_admitted()));

  finish(1, 1ms, false);
  BOOST_TEST((resumption.is_admitted() && under_way() == 8));
  BOOST_TEST(!window.line_moved_at("a"));
  finish(10, 1s, true);
  BOOST_TEST((window.line_moved_at("a") == now));
  BOOST_TEST(under_way() == 18);
  finish(500, 1ms, true);
  BOOST_TEST(under_way() == 256);
  finish(500, 1s + 1ns, true);
  BOOST_TEST(under_way() == 4);
}

BOOST_AUTO_TEST_CASE(sessions_are_spared_only_while_eight_others_have_just_got_late_links) {
  auto storm = detail::storm_detector{runtime_options{}};
  const auto start = detail::time_point{1h};
  for (int count = 0; count < 7; ++count) {
    storm.note_link(start + count * 1ms, 15s);
    storm.note_link(start, 15s - 1ns);
  }
  BOOST_TEST((storm.spares_until() < start));
  storm.note_link(start + 1s, 15s);
  BOOST_TEST((storm.spares_until() == start + 5s));
}

BOOST_AUTO_TEST_CASE(a_peer_that_does_not_answer_gets_eight_dials_and_holds_up_no_other) {
  const auto mute = mute_listener{};
  auto options = test_options();
  options.handshake_timeout = 1h;
  const auto client = node{options};
  auto peers = std::vector<endpoint>{};
  for (int count = 0; count < 100; ++count) {
    peers.push_back(must(client->connect(to_string(mute.where))));
  }
  const auto server = node{};
  std::ignore = client.connect(server.listen());

  auto dials = std::vector<detail::descriptor>{};
  for (auto next = mute.accept(0ms); next; next = mute.accept(0ms)) {
    dials.push_back(std::move(next));
  }
  BOOST_TEST(dials.size() == dial_window::first_dials);
}

BOOST_AUTO_TEST_CASE(a_greeting_that_has_proved_itself_never_makes_way) {
  auto options = keyed_options();
  options.max_handshakes = 2;
  options.handshake_timeout = stretched(2s);
  const auto server = node{options};
  const auto where = server.listen();
  auto honest = raw_peer{where, options.domain};
  const auto greeting =
      detail::handshake::hello{.incarnation = 1, .name = "honest", .domain = "default"};
  std::ignore = honest.ask<detail::handshake::hello>(greeting);

  auto strangers = std::vector<detail::descriptor>{};
  for (int count = 0; count < 4; ++count) {
    strangers.push_back(plain_socket(must(address::parse(where)), ::connect));
  }
  eventually([&] { return server.metric("weft_refused_peers_total", {{"reason", "limit"}}) == 3; });
  honest.tell(detail::handshake::request{.epoch = 1});
  BOOST_TEST(std::holds_alternative<detail::handshake::welcome>(must(honest.hear())));
}

BOOST_AUTO_TEST_CASE(a_crowd_that_loses_its_links_together_resumes_without_a_reset) {
  auto options = keyed_options();
  options.max_handshakes = 16;
  options.handshake_timeout = stretched(1s);
  options.session_timeout = stretched(2s);
  const auto server = node{options};
  serve_echoes(*server);
  const auto where = server.listen();
  const auto watcher = node{options};
  const auto established = watcher.connect(where);
  const auto clients =
      std::array<node, 4>{node{options}, node{options}, node{options}, node{options}};
  auto peers = std::vector<endpoint>{};
  for (std::size_t count = 0; count < std::max<std::size_t>(scaled(400), 60); ++count) {
    peers.push_back(must(clients.at(count % clients.size())->connect(where)));
  }
  eventually([&] { return server.count(event_kind::connected) == 1 + peers.size(); });
  BOOST_TEST(std::ranges::all_of(peers, [](const endpoint& peer) { return !echo(peer); }));

  std::ranges::for_each(peers, &endpoint::drop_link);
  eventually([&] {
    return !echo(established) &&
           server.count(event_kind::resumed) + server.count(event_kind::closed) >= peers.size();
  });
  BOOST_TEST(std::ranges::all_of(peers, [](const endpoint& peer) { return !echo(peer); }));
  BOOST_TEST(server.count(event_kind::closed) == 0U);
  BOOST_TEST(watcher.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()
