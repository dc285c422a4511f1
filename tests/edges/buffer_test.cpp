#include <thread>

#include <boost/test/unit_test.hpp>

#include "edges/serving.hpp"
#include "operations/rig.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr auto sent_byte = std::byte{0xaa};
constexpr auto later_byte = std::byte{0xdd};
constexpr std::size_t transfer_bytes = 4 * mib;

/// Shows when its bytes are freed, without a sanitizer: it writes over them first.
struct encoded {
  explicit encoded(std::size_t size) : bytes{pattern({7, 0}, size)} {}
  encoded(encoded&&) = default;
  encoded& operator=(encoded&&) = default;
  ~encoded() {
    explicit_bzero(bytes.data() != nullptr ? bytes.data() : static_cast<void*>(this), bytes.size());
  }

  [[nodiscard]] auto begin() const { return bytes.begin(); }
  [[nodiscard]] auto end() const { return bytes.end(); }

  byte_vector bytes;
};

task<result<parcel>> awaited_call(endpoint peer, std::size_t size) {
  auto reply = co_await peer.call(echo_id, encoded{size});
  co_return reply;
}

/// A large transfer whose receiver stands still, or goes on, while its source is taken back and
/// written over.
struct interrupted_transfer {
  static runtime_options turned_by_hand() {
    auto options = test_options();
    options.threads = threading::host_turned;
    options.link_timeout = stretched(2s);
    return options;
  }

  interrupted_transfer() {
    receiver.on_event([this](const endpoint_event& event) { to_sender = event.endpoint; });
    turn_until(
        [&] { return to_sender && to_receiver.info().status == endpoint_status::connected; });
  }

  void turn_until(const std::function<bool()>& done) const {
    eventually([&] { return receiver.shard().poll(), done(); });
  }

  /// `start` begins the transfer, and gives the means to end it with `ended`.
  void check(const std::function<std::function<void()>(std::span<std::byte>, outcome)>& start) {
    auto heap = byte_vector(transfer_bytes);
    for (const bool stands_still : {true, false}) {
      for (const auto source : {std::span{heap}, shared.bytes()}) {
        std::ranges::fill(target, std::byte{});
        std::ranges::fill(source, sent_byte);
        const auto ended = outcome{};
        const auto interrupt = start(source, ended);
        turn_until([&] { return target.front() == sent_byte; });
        auto host = std::jthread{[&] {
          interrupt();
          std::ignore = ended.wait();
          std::ranges::fill(source, later_byte);
        }};
        if (!stands_still) {
          turn_until([&] { return ended.ready(); });
        }
        host.join();
        const auto settled = started{to_receiver.flush()};
        turn_until([&] { return settled.ready(); });
        const auto back = started{to_sender.deliver(spare_id, {})};
        turn_until([&] { return back.ready(); });
        BOOST_TEST(std::ranges::count(target, later_byte) == 0);
      }
    }
  }

  byte_vector target = byte_vector(transfer_bytes);
  endpoint to_sender;
  runtime receiver = must(runtime::start(turned_by_hand()));
  node sender;
  region shared = must(sender->allocate_region(transfer_bytes, {.access = rights::remote_read}));
  endpoint to_receiver = must(sender->connect(to_string(must(receiver.listen("127.0.0.1:0")))));
};

} // namespace

BOOST_AUTO_TEST_SUITE(buffers)

BOOST_FIXTURE_TEST_CASE(what_follows_a_cancelled_put_never_reaches_the_region,
                        interrupted_transfer) {
  const auto whole = must(receiver.register_region(target, {.access = rights::all}));
  check([&](std::span<std::byte> source, const outcome& ended) {
    const auto stop = std::stop_source{};
    must(to_receiver.put(source, whole.descriptor(), 0, {.stop = stop.get_token()}).then(ended));
    return [stop] { stop.request_stop(); };
  });
}

BOOST_FIXTURE_TEST_CASE(what_follows_a_cancelled_message_never_reaches_its_buffer,
                        interrupted_transfer) {
  receiver.on_message(
      spare_id, [](message /*any*/) {},
      [&](const endpoint& /*from*/, std::size_t /*size*/) { return receive_buffer{target}; });
  check([&](std::span<std::byte> source, const outcome& ended) {
    const auto stop = std::stop_source{};
    must(to_receiver.deliver(spare_id, source, {.stop = stop.get_token()}).then(ended));
    return [stop] { stop.request_stop(); };
  });
}

BOOST_FIXTURE_TEST_CASE(what_follows_a_revocation_never_reaches_a_get, interrupted_transfer) {
  check([&](std::span<std::byte> source, const outcome& ended) {
    const auto lent = must(sender->register_region(source, {.access = rights::remote_read}));
    must(to_sender.get(target, lent.descriptor(), 0).then([](const result<>& /*any*/) {}));
    return [lent, ended] { std::ignore = lent.revoke().then(ended); };
  });
}

BOOST_FIXTURE_TEST_CASE(an_operation_keeps_a_temporary_container, region_pair) {
  serve_echoes(*server);
  const auto whole_messages = occurrences{};
  server->on_message(spare_id, [=](message arrived) {
    if (matches(arrived.bytes(), {7, 0})) {
      whole_messages.add();
    }
  });
  for (const auto size : {std::size_t{100}, 200 * kib}) {
    const auto before = whole_messages.count();
    auto landed = byte_vector(size);
    pause(server, to_client); // So that nothing is read while its temporary would still be there.
    const auto described_earlier = to_server.call(echo_id, encoded{size});
    const auto call = started{described_earlier};
    auto awaited = spawn(awaited_call(to_server, size));
    const auto received = started{server->receive_tagged({5}, landed)};
    must(to_server.send_tagged(5, encoded{size}).submit());
    must(to_server.put(encoded{size}, remote, 0).submit());
    must(to_server.deliver(spare_id, encoded{size}).submit());
    retry(to_server, [&] { return to_server.send(spare_id, encoded{size}, outcome{}); });
    to_client.resume_delivery();
    flush(to_server);

    BOOST_TEST(matches(must(call.wait()).bytes(), {7, 0}));
    BOOST_TEST(matches(must(awaited.get()).bytes(), {7, 0}));
    BOOST_TEST((received.code() == errc::none && matches(landed, {7, 0})));
    BOOST_TEST(matches(at(0, size), {7, 0}));
    BOOST_TEST(whole_messages.count() == before + 2);
  }
}

BOOST_AUTO_TEST_CASE(a_send_that_is_refused_leaves_a_moved_container_with_its_caller) {
  auto bytes = pattern({}, 200 * kib);
  const auto& kept = bytes;
  const auto refusal = endpoint{}.send(spare_id, std::move(bytes), outcome{});
  BOOST_TEST(code_of(refusal) == errc::closed);
  BOOST_TEST(kept.size() == 200 * kib);
}

BOOST_AUTO_TEST_CASE(a_small_container_can_be_offered_again_after_a_refusal) {
  auto bytes = pattern({}, large_message_bytes - 1);
  const auto& kept = bytes;
  const auto refusal = endpoint{}.deliver(spare_id, std::move(bytes)).submit();
  BOOST_TEST(code_of(refusal) == errc::closed);
  BOOST_TEST(kept == pattern({}, large_message_bytes - 1));
}

BOOST_FIXTURE_TEST_CASE(revoking_a_grant_as_its_get_succeeds_costs_no_link, region_pair) {
  auto copy = byte_vector(mib);
  for (int round = 0; round < 30; ++round) {
    const auto lent = must(whole.grant(to_client, 0, mib, rights::remote_read));
    const auto revoked = outcome{};
    // The revocation is over, or has begun its wait, before the getter's shard says anything more.
    const auto got = outcome{};
    must(to_server.get(copy, lent.descriptor(), 0).then([&](const result<>& how) {
      std::ignore = lent.revoke().then(revoked);
      server.on_shard([] {});
      got(how);
    }));
    got.must_succeed();
    revoked.must_succeed();
  }
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(server.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()
