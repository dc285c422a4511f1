#include <algorithm>
#include <array>
#include <deque>
#include <thread>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;

namespace {

using shelf = watched<std::vector<payload>>;

message_handler retain_on(const shelf& kept) {
  return
      [kept](message arrived) { kept.with([&](auto& all) { all.push_back(arrived.retain()); }); };
}

std::size_t size_of(const shelf& kept) {
  return kept.with([](const auto& all) { return all.size(); });
}

std::vector<payload> take_all(const shelf& kept) {
  return kept.with([](auto& all) { return std::exchange(all, {}); });
}

runtime_options with_budget(std::size_t bytes) {
  auto options = narrow_options();
  options.receive_budget_bytes = bytes;
  return options;
}

} // namespace

BOOST_AUTO_TEST_SUITE(many_to_one)

BOOST_FIXTURE_TEST_CASE(a_handler_is_set_replaced_and_removed, connected_pair) {
  const auto first = occurrences{};
  const auto second = occurrences{};

  server->on_message(spare_id, [first](message) { first.add(); });
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::none);
  server->on_message(spare_id, [second](message) { second.add(); });
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::none);
  server->on_message(spare_id, nullptr);
  BOOST_TEST(deliver(to_server, spare_id, {}).code() == errc::no_handler);

  BOOST_TEST(first.count() == 1U);
  BOOST_TEST(second.count() == 1U);
}

BOOST_FIXTURE_TEST_CASE(every_message_id_belongs_to_the_host, connected_pair) {
  const auto ids = std::vector{message_id{0}, message_id{255}, message_id{256}, message_id{65535}};
  const auto seen = watched<std::vector<message_id>>{};
  for (const auto id : ids) {
    server->on_message(id, [seen](message arrived) {
      seen.with([&](auto& all) { all.push_back(arrived.id()); });
    });
    BOOST_TEST(deliver(to_server, id, {}).code() == errc::none);
  }
  BOOST_TEST(seen.get() == ids, boost::test_tools::per_element());
}

BOOST_FIXTURE_TEST_CASE(a_message_with_no_handler_is_counted_and_reported_at_both_ends,
                        connected_pair) {
  must(to_server.send(spare_id, pattern({})));
  const auto there = server.await(event_kind::delivery_failed);
  const auto here = client.await(event_kind::send_failed);
  BOOST_TEST(there.cause.code() == errc::no_handler);
  BOOST_TEST(there.id == spare_id);
  BOOST_TEST(here.cause.code() == errc::no_handler);
  BOOST_TEST(here.id == spare_id);

  BOOST_TEST(deliver(to_server, spare_id, pattern({})).code() == errc::no_handler);
  BOOST_TEST(deliver(to_server, spare_id, pattern({}, mib)).code() == errc::no_handler);
  BOOST_TEST(deliver(to_server, checked_id, pattern({})).code() == errc::none);
  BOOST_TEST(server.count(event_kind::delivery_failed) == 3U);
  BOOST_TEST(server.metric("weft_undelivered_messages_total") == 3U);
  BOOST_TEST(client.count(event_kind::send_failed) == 1U); // The others had completions.
}

BOOST_FIXTURE_TEST_CASE(the_source_of_a_span_a_list_or_a_packer_is_free_on_return, connected_pair) {
  auto index = std::uint32_t{0};
  for (const auto size : {std::size_t{24}, 16 * kib + 3, 100 * kib}) {
    pause(server, to_client); // So that the source changes before the peer could read it.
    auto source = byte_vector(size);
    const auto whole = std::span<const std::byte>{source};
    const auto parts = std::array{whole.first(5), whole.subspan(5, 11), whole.subspan(16)};
    const auto copy = [&](std::span<std::byte> out) { std::ranges::copy(source, out.begin()); };

    fill(source, {0, index++});
    retry(to_server, [&] { return to_server.send(checked_id, source); });
    fill(source, {0, index++});
    retry(to_server, [&] { return to_server.send_parts(checked_id, parts); });
    fill(source, {0, index++});
    retry(to_server, [&] { return to_server.send_packed(checked_id, size, copy); });
    std::ranges::fill(source, std::byte{0xee});

    to_client.resume_delivery();
    flush(to_server);
  }
  BOOST_TEST(server.await_messages(index).bytes == 3 * (24 + 116 * kib + 3));
}

BOOST_AUTO_TEST_CASE(a_send_that_would_block_sends_nothing_and_succeeds_after_progress) {
  const auto pair = connected_pair{narrow_options()};
  pause(pair.server, pair.to_client);
  const auto accepted = fill_window(pair.to_server, {}, 16 * kib);

  const auto next = pattern({0, accepted}, 16 * kib);
  const auto parts = std::array{std::span{next}.first(8), std::span{next}.subspan(8)};
  const auto never = outcome{};
  const auto pack = [&](std::span<std::byte> out) { fill(out, {0, accepted}); };
  BOOST_TEST(code_of(pair.to_server.send(checked_id, next, never)) == errc::would_block);
  BOOST_TEST(code_of(pair.to_server.send_parts(checked_id, parts, never)) == errc::would_block);
  BOOST_TEST(code_of(pair.to_server.send_packed(checked_id, next.size(), pack, never)) ==
             errc::would_block);

  pair.to_client.resume_delivery();
  BOOST_TEST(deliver(pair.to_server, checked_id, next).code() == errc::none);
  BOOST_TEST(pair.server.await_messages(accepted + 1).messages == accepted + 1);
  BOOST_TEST(!never.ready());
}

BOOST_AUTO_TEST_CASE(a_retained_payload_has_the_configured_headroom_directly_in_front) {
  for (const auto headroom : {std::size_t{0}, std::size_t{13}, 4 * kib}) {
    auto options = test_options();
    options.headroom_bytes = headroom;
    const auto pair = connected_pair{options};
    const auto kept = shelf{};
    pair.server->on_message(spare_id, retain_on(kept));

    for (const auto size : {std::size_t{0}, std::size_t{100}, 200 * kib}) {
      BOOST_TEST_REQUIRE(!deliver(pair.to_server, spare_id, pattern({7, 7}, size)));
      const auto held = std::move(take_all(kept).at(0));
      BOOST_TEST(held.headroom().size() == headroom);
      BOOST_TEST((std::to_address(held.headroom().end()) == held.bytes().data()));
      std::ranges::fill(held.headroom(), std::byte{0xaa});
      BOOST_TEST(held.bytes().size() == size);
      BOOST_TEST(matches(held.bytes(), {7, 7}));
    }
  }
}

BOOST_AUTO_TEST_CASE(retained_payloads_outlast_traffic_links_the_handler_and_the_runtime) {
  auto pair = connected_pair{narrow_options()};
  const auto kept = shelf{};
  pair.server->on_message(checked_id, retain_on(kept));
  // Many windows' worth, so this ends only if what is retained leaves the ring free.
  start_stream(pair.to_server, {.count = 90, .sizes = {40, 16 * kib, 70 * kib}}).must_succeed();
  const auto held = take_all(kept);
  BOOST_TEST_REQUIRE(held.size() == 90U);
  const auto all_intact = [&] {
    auto index = std::uint32_t{0};
    return std::ranges::all_of(held, [&](auto& one) { return matches(one.bytes(), {0, index++}); });
  };

  pair.server->on_message(checked_id, [](message) {});
  start_stream(pair.to_server, {.first = {1, 0}, .count = 200, .sizes = {16 * kib, 70 * kib}})
      .must_succeed();
  BOOST_TEST(all_intact());

  pair.to_server.drop_link();
  pair.server.await(event_kind::resumed);
  start_stream(pair.to_server, {.first = {2, 0}, .count = 50, .sizes = {16 * kib}}).must_succeed();
  BOOST_TEST(all_intact());

  pair.server->on_message(checked_id, nullptr);
  pair.server.stop();
  BOOST_TEST(all_intact());
}

BOOST_AUTO_TEST_CASE(retained_payloads_hold_the_budget_until_any_thread_releases_them) {
  constexpr auto budget = 256 * kib;
  constexpr auto size = 16 * kib;
  auto random = seeded_random();
  const auto pair = connected_pair{with_budget(budget)};
  const auto kept = shelf{};
  pair.server->on_message(checked_id, retain_on(kept));

  auto sent = std::uint32_t{0};
  eventually([&] {
    sent += fill_window(pair.to_server, {0, sent}, size);
    return size_of(kept) >= budget / size - 1;
  });
  BOOST_TEST(size_of(kept) <= budget / size + 1);
  BOOST_TEST(size_of(kept) < sent);

  const auto total = sent + std::size_t{100};
  const auto rest = start_stream(pair.to_server, {{0, sent}, 100, {size}});
  auto sum = tally{};
  eventually([&] {
    auto held = take_all(kept);
    for (const auto& one : held) {
      sum.take(one.bytes());
    }
    std::ranges::shuffle(held, random);
    auto releasers = std::vector<std::jthread>{};
    for (auto& one : held) {
      releasers.emplace_back([one = std::move(one)]() mutable { one = payload{}; });
    }
    return sum.messages == total;
  });
  BOOST_TEST(rest.wait().code() == errc::none);
  BOOST_TEST(sum.fault == "");
}

BOOST_FIXTURE_TEST_CASE(flush_completes_only_after_all_earlier_operations, connected_pair) {
  const auto order = watched<std::vector<errc>>{};
  const auto note = [order](const result<>& ending) {
    order.with([&](auto& all) { all.push_back(code_of(ending)); });
  };
  const auto large = pattern({0, 1}, mib);
  pause(server, to_client);
  must(to_server.send(checked_id, pattern({0, 0}), note));
  must(to_server.send(checked_id, large, note));
  must(to_server.send(spare_id, {}, note));
  must(to_server.send(checked_id, pattern({0, 2})));

  const auto completed_before = watched<std::size_t>{};
  const auto flushed = outcome{};
  must(to_server.flush().then([=](const result<>& ending) {
    completed_before.set(order.get().size());
    flushed(ending);
  }));
  BOOST_TEST(!deliver(to_client, checked_id, pattern({}))); // The link works meanwhile.
  BOOST_TEST(!flushed.ready());

  to_client.resume_delivery();
  BOOST_TEST(flushed.wait().code() == errc::none);
  BOOST_TEST(completed_before.get() == 3U);
  BOOST_TEST(server.received().get().messages == 3U);
  BOOST_TEST(std::ranges::count(order.get(), errc::no_handler) == 1);
}

BOOST_AUTO_TEST_CASE(ten_senders_deliver_a_thousand_packed_messages_to_one_receiver) {
  constexpr auto sender_count = std::uint32_t{10};
  constexpr auto message_count = std::size_t{1000};
  constexpr auto size = 16 * kib;
  constexpr auto id = message_id{15};
  struct inbox {
    tally sum;
    std::vector<std::pair<label, payload>> retained;
  };
  const auto marker_of = [](label name) { return label{~name.stream, name.index}; };

  auto random = seeded_random();
  const auto receiver = node{};
  const auto arrived = watched<inbox>{};
  const auto handled = occurrences{};
  receiver->on_message(id, [=](message one) {
    arrived.with([&](inbox& box) {
      box.sum.take(one.bytes());
      if (box.sum.messages % 4 == 0) {
        const auto& [name, held] = box.retained.emplace_back(label_of(one.bytes()), one.retain());
        fill(held.headroom(), marker_of(name));
      }
    });
    handled.add();
  });
  const auto where = receiver.listen();

  const auto senders = std::deque<node>(sender_count);
  auto peers = std::vector<endpoint>{};
  for (const auto& sender : senders) {
    peers.push_back(sender.connect(where));
  }
  auto sent = std::map<std::uint32_t, std::uint32_t>{};
  for (auto count = std::size_t{0}; count < message_count; ++count) {
    const auto sender = static_cast<std::uint32_t>(pick(random, 0, sender_count - 1));
    const auto pack = [name = label{sender, sent[sender]++}](auto bytes) { fill(bytes, name); };
    retry(peers[sender], [&] { return peers[sender].send_packed(id, size, pack); });
  }
  handled.reach(message_count);
  receiver->on_message(id, nullptr);

  auto box = arrived.with([](inbox& held) { return std::move(held); });
  BOOST_TEST(box.retained.size() == message_count / 4);
  for (; !box.retained.empty(); box.retained.pop_back()) {
    const auto& [name, held] = box.retained.back();
    BOOST_TEST(held.bytes().size() == size);
    BOOST_TEST(matches(held.bytes(), name));
    BOOST_TEST(held.headroom().size() == runtime_options{}.headroom_bytes);
    BOOST_TEST(matches(held.headroom(), marker_of(name)));
  }
  for (const auto& peer : peers) {
    flush(peer);
  }
  BOOST_TEST(box.sum.fault == "");
  BOOST_TEST(box.sum.bytes == message_count * size);
  BOOST_TEST((box.sum.next_index == sent));
  BOOST_TEST(receiver.count(event_kind::delivery_failed) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
