#include <deque>
#include <list>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "runtime/matching/posted_table.hpp"
#include "runtime/matching/unexpected_table.hpp"

namespace weft::test {
namespace {

const auto message_sizes = boost::unit_test::data::make<std::size_t>({0, 100, 300 * kib});

runtime_options with_budget(std::size_t bytes) {
  auto options = narrow_options();
  options.receive_budget_bytes = bytes;
  return options;
}

BOOST_FIXTURE_TEST_SUITE(receives, region_pair)

BOOST_DATA_TEST_CASE(a_message_arrives_whether_its_receive_comes_before_or_after, message_sizes,
                     size) {
  const auto sent = pattern({1, 1}, size);
  auto first = byte_vector(size + 9);
  auto second = byte_vector(size);
  const auto early = started{server->receive(first)};
  must(to_server.post(sent, {.data = 7}).wait());
  must(to_server.send_tagged(5, sent).wait());
  const auto got = must(early.wait());
  BOOST_TEST((got.source == to_client && got.size == size && got.data == 7U));
  BOOST_TEST(!server->probe(std::nullopt));
  BOOST_TEST(!server->probe(tag_pattern{4}));
  BOOST_TEST(server->probe(tag_pattern{4, 1}).value().size == size);
  BOOST_TEST(must(to_client.receive_tagged({5}, second).wait()).tag == 5U);
  BOOST_TEST(!to_client.probe(tag_pattern{5}));
  BOOST_TEST((matches(std::span{first}.first(size), {1, 1}) && matches(second, {1, 1})));
}

BOOST_DATA_TEST_CASE(a_receive_that_allows_truncation_says_how_much_is_missing, message_sizes,
                     size) {
  auto room = byte_vector(40);
  const auto waiting = started{to_client.receive_tagged({6}, room, {.allow_truncation = true})};
  BOOST_TEST(code_of(to_server.send_tagged(6, pattern({}, size)).wait()) ==
             (size > room.size() ? errc::truncated : errc::none));
  const auto got = must(waiting.wait());
  BOOST_TEST((got.tag == 6 && got.size == size));
  BOOST_TEST(got.overflow ==
             (size < large_message_bytes ? size - std::min(size, room.size()) : size));
}

BOOST_AUTO_TEST_CASE(a_receive_is_cancelled_by_its_context_only_while_it_has_no_match) {
  auto waiting = std::vector<started<receipt>>{};
  for (std::uint64_t tag = 1; tag <= 6; ++tag) {
    const auto options = operation_options{.context = 10 * tag};
    waiting.emplace_back(tag % 2 == 0 ? to_client.receive_tagged({tag}, {}, options)
                                      : server->receive_tagged({tag}, {}, options));
  }
  must(to_server.send_tagged(4, {}).wait()); // It passes some over, which moves them to an index.
  BOOST_TEST(!server->cancel_receive(40));
  for (const std::uint64_t tag : {2U, 6U, 5U, 1U}) {
    BOOST_TEST(server->cancel_receive(10 * tag));
    BOOST_TEST(waiting[tag - 1].code() == errc::cancelled);
    BOOST_TEST(!server->cancel_receive(10 * tag));
  }
  must(to_server.send_tagged(3, {}).wait());
  BOOST_TEST((waiting[2].code() == errc::none && waiting[3].code() == errc::none));
}

BOOST_AUTO_TEST_CASE(the_tables_match_as_two_plain_lists_do) {
  using namespace detail;
  struct item {
    match_key key;
    std::uint64_t ignore = 0;
    std::uint64_t order = 0;
    std::array<match_links<item>, max_unexpected_views + 1> links{};
  };

  auto random = seeded_random();
  auto receives = std::list<item>{};
  auto messages = std::list<item>{};
  auto posted = posted_table<item>{};
  auto unexpected = unexpected_table<item>{};
  // Pairs `added` with the first of `others` that fits, which the table has to have found too.
  const auto pair = [](item added, const item* found, auto& others, auto& their_table, auto& own,
                       auto& own_table, const auto& fits) {
    const auto expected = std::ranges::find_if(others, fits);
    BOOST_TEST_REQUIRE(found == (expected == others.end() ? nullptr : &*expected));
    if (found == nullptr) {
      own_table.add(own.emplace_back(added));
    } else {
      their_table.remove(*expected);
      others.erase(expected);
    }
  };
  for (std::uint64_t number = 1; number <= 5000; ++number) {
    const auto key = match_key{pick(random, 0, 2), pick(random, 0, 3) != 0, pick(random, 0, 7)};
    if (pick(random, 0, 1) == 0) {
      const auto wanted = match_pattern{pick(random, 0, 1) == 0 ? key : match_view{0, true}.of(key),
                                        pick(random, 0, 1) * pick(random, 0, 7)};
      pair({wanted.key, wanted.ignore, number}, unexpected.oldest_match(wanted), messages,
           unexpected, receives, posted,
           [&](const item& sent) { return wanted.accepts(sent.key); });
    } else {
      pair({key, 0, number}, posted.oldest_match(key), receives, posted, messages, unexpected,
           [&](const item& each) {
             return match_pattern{each.key, each.ignore}.accepts(key);
           });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_receive_for_one_source_ignores_others_and_fails_with_its_session) {
  const auto other = client.connect(server_address);
  auto bytes = byte_vector(8);
  const auto picky = started{to_client.receive(bytes)};
  must(other.post(pattern({2, 2})).wait());
  BOOST_TEST(!picky.ready());
  to_server.close();
  other.close();
  BOOST_TEST(error_of(picky.wait()).cause() == errc::peer_closed);
  BOOST_TEST(code_of(to_client.receive(bytes).wait()) == errc::closed);
  server.await(event_kind::closed, 2);
  BOOST_TEST(must(server->receive(bytes).wait()).size == 8U);
  BOOST_TEST(matches(bytes, {2, 2}));
}

BOOST_AUTO_TEST_CASE(a_cancelled_or_overdue_receive_takes_no_message) {
  const auto stop = std::stop_source{};
  auto bytes = byte_vector(8, untouched);
  const auto cancelled = started{server->receive(bytes, {.stop = stop.get_token()})};
  stop.request_stop();
  BOOST_TEST(cancelled.code() == errc::cancelled);
  BOOST_TEST(code_of(to_client.receive(bytes, {.timeout = duration{1000}}).wait()) ==
             errc::timed_out);
  must(to_server.post(pattern({})).wait());
  BOOST_TEST(is_untouched(bytes));
  BOOST_TEST(server->probe(std::nullopt).has_value());
}

BOOST_AUTO_TEST_CASE(a_receive_cancelled_while_its_message_lands_gives_both_back) {
  auto options = test_options();
  options.threads = threading::host_turned;
  const auto sender = node{options};
  const auto peer = must(sender->connect(server_address));
  const auto turn_until = [&](const auto& done) {
    eventually([&] { return sender->shard().poll(), done(); });
  };
  turn_until(
      [&] { return server.count(event_kind::connected) == 2 && sender.history() == "connected"; });
  const auto sent = pattern({}, 16 * mib);
  auto first = byte_vector(sent.size());
  const auto stop = std::stop_source{};
  const auto cancelled = started{server->receive(first, {.stop = stop.get_token()})};
  const auto sending = started{peer.post(sent)};
  turn_until([&] {
    auto begun = false;
    server.on_shard([&] { begun = first[8] != std::byte{}; });
    return begun;
  });
  stop.request_stop();
  BOOST_TEST(cancelled.code() == errc::cancelled);
  std::ranges::fill(first, untouched);
  auto second = byte_vector(sent.size());
  const auto again = started{server->receive(second)};
  turn_until([&] { return sending.ready(); });
  BOOST_TEST((sending.code() == errc::none && again.code() == errc::none));
  BOOST_TEST((matches(second, {}) && is_untouched(first)));
}

BOOST_AUTO_TEST_CASE(unexpected_messages_stop_at_the_budget_and_none_is_lost) {
  const auto pair = region_pair{with_budget(64 * kib)};
  std::uint32_t sent = 0;
  eventually([&] {
    const auto bytes = pattern({0, sent}, 1000);
    const auto step = pair.to_server.post(bytes, {.inject = true}).submit();
    sent += step ? 1U : 0U;
    const auto room = outcome{};
    return !step &&
           pair.to_server.when_writable(room, {.timeout = stretched(duration{20'000'000})}) &&
           room.wait();
  });
  BOOST_TEST(sent < 500U);
  BOOST_TEST(pair.server.metric("weft_received_bytes_total") <= 64 * kib);
  auto bytes = byte_vector(1000);
  for (std::uint32_t index = 0; index < sent; ++index) {
    must(pair.server->receive(bytes).wait());
    BOOST_TEST_REQUIRE(matches(bytes, {0, index}));
  }
}

BOOST_AUTO_TEST_CASE(a_message_over_the_budget_can_be_probed_and_waits_for_its_receive) {
  const auto pair = region_pair{with_budget(64 * kib)};
  const auto sent = pattern({}, 500 * kib);
  const auto sending = started{pair.to_server.send_tagged(1, sent)};
  eventually([&] { return pair.server->probe(tag_pattern{1}).has_value(); });
  auto bytes = byte_vector(pair.server->probe(tag_pattern{1}).value().size);
  must(pair.server->receive_tagged({1}, bytes).wait());
  BOOST_TEST((bytes == sent && sending.code() == errc::none));
}

BOOST_AUTO_TEST_CASE(messages_of_mixed_sizes_match_in_order_while_receives_and_links_come_and_go) {
  auto random = seeded_random();
  auto sources = std::deque<byte_vector>{};
  auto targets = std::deque<byte_vector>{};
  auto receipts = std::vector<started<receipt>>{};
  while (sources.size() < 60 || targets.size() < 60) {
    const auto step = pick(random, 0, 12);
    if (step == 0) {
      to_server.drop_link();
    } else if (step % 2 == 0 && sources.size() < 60) {
      const auto name = label{0, static_cast<std::uint32_t>(sources.size())};
      sources.push_back(pattern(name, pick(random, 0, 2) == 0 ? 50 : 90 * kib));
      started{to_server.send_tagged(name.index, sources.back())};
    } else if (targets.size() < 60) {
      receipts.emplace_back(server->receive_tagged({0, ~0ULL}, targets.emplace_back(90 * kib)));
    }
  }
  for (std::uint32_t index = 0; index < 60; ++index) {
    const auto got = must(receipts[index].wait());
    BOOST_TEST(got.tag == index);
    BOOST_TEST(matches(std::span{targets[index]}.first(got.size), {0, index}));
  }
  must(to_server.flush().wait());
}

BOOST_AUTO_TEST_CASE(an_arrival_does_not_overtake_a_receive_that_took_an_unexpected_message) {
  must(to_server.post(pattern({0, 0})).wait());
  const auto order = watched<std::vector<std::uint32_t>>{};
  auto buffers = std::array{byte_vector(8), byte_vector(8)};
  pause(server, to_client);
  std::ignore = started{to_server.post(pattern({0, 1}))};
  await_arrival();
  server.on_shard([&] {
    to_client.resume_delivery(); // This is queued first, so the second message is matched first.
    for (auto& each : buffers) {
      must(server->receive(each).then([order, &each](const result<receipt>& /*got*/) {
        order.with([&](auto& all) { all.push_back(label_of(each).index); });
      }));
    }
  });
  BOOST_TEST(order.until([](const auto& all) { return all.size() == 2; }) ==
             (std::vector<std::uint32_t>{0, 1}));
}

BOOST_AUTO_TEST_CASE(a_probe_stops_seeing_a_message_that_its_sender_has_withdrawn) {
  const auto pair = connected_pair{with_budget(100 * kib)};
  const auto stop = std::stop_source{};
  const auto bytes = pattern({}, 200 * kib);
  const auto sending = started{pair.to_server.post(bytes, {.stop = stop.get_token()})};
  eventually([&] { return pair.server->probe(std::nullopt).has_value(); });
  stop.request_stop();
  BOOST_TEST(sending.code() == errc::outcome_unknown);
  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({})));
  BOOST_TEST(!pair.server->probe(std::nullopt));
}

BOOST_AUTO_TEST_CASE(a_full_unexpected_queue_holds_up_no_large_reply) {
  const auto pair = connected_pair{with_budget(100 * kib)};
  pair.server->on_call(spare_id, [](request asked) { asked.reply(pattern({}, 90 * kib)); });
  must(pair.to_client.post(pattern({}, 60 * kib)).wait());
  BOOST_TEST(matches(must(started{pair.to_server.call(spare_id, {})}.wait()).bytes(), {}));
}

BOOST_AUTO_TEST_CASE(a_receive_that_nobody_would_hear_of_is_refused) {
  BOOST_TEST(code_of(server->receive(at(0, 8)).submit()) == errc::invalid_argument);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
