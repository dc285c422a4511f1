#include <thread>

#include <boost/test/unit_test.hpp>

#include "edges/serving.hpp"
#include "edges/sockets.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Carries one connection. Towards the server it passes a few bytes every 10 ms.
class narrow_path {
public:
  narrow_path(const std::string& server, std::size_t step_bytes, int receive_buffer_bytes)
      : listener_{{"127.0.0.1", 0}, 1, receive_buffer_bytes},
        relay_{[this, step_bytes, to = must(address::parse(server))](const std::stop_token& stop) {
          relay(to, step_bytes, stop);
        }} {}

  [[nodiscard]] std::string where() const { return to_string(listener_.where); }

  std::atomic<bool> holds_answers{false};

private:
  void relay(const address& to, std::size_t step_bytes, const std::stop_token& stop) {
    const auto near = listener_.accept(std::chrono::ceil<std::chrono::milliseconds>(patience()));
    const auto far = plain_socket(to, ::connect);
    const auto pass = [](const auto& from, const auto& onto, std::size_t most) {
      auto bytes = byte_vector(most);
      const auto size = recv(from.get(), bytes.data(), most, MSG_DONTWAIT);
      send(onto.get(), bytes.data(), static_cast<std::size_t>(std::max(size, ssize_t{0})),
           MSG_NOSIGNAL);
    };
    for (; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
      pass(near, far, step_bytes);
      if (!holds_answers) {
        pass(far, near, 64 * kib);
      }
    }
  }

  mute_listener listener_;
  std::jthread relay_;
};

runtime_options impatient(runtime_options options) {
  options.link_timeout = 1s;
  options.close_timeout = 0s;
  return options;
}

} // namespace

BOOST_AUTO_TEST_SUITE(slow_paths)

BOOST_AUTO_TEST_CASE(a_frame_or_a_record_may_take_longer_than_the_link_timeout) {
  struct crossing {
    explicit crossing(const runtime_options& options) : server{options}, client{options} {
      must(peer.send(checked_id, pattern({}, 16 * kib), done));
    }

    node server;
    narrow_path path{server.listen(), 80, 0}; // Two seconds for the message.
    node client;
    endpoint peer = client.connect(path.where());
    outcome done;
  };
  const auto plain = crossing{impatient(test_options())};
  const auto keyed = crossing{impatient(keyed_options())};
  for (const auto* each : {&plain, &keyed}) {
    each->done.must_succeed();
    BOOST_TEST(each->client.history() == "connected");
    BOOST_TEST(each->server.history() == "connected");
  }
}

BOOST_AUTO_TEST_CASE(a_backlog_that_moves_is_no_silence_but_one_that_has_drained_is) {
  constexpr std::uint32_t messages = 4;
  const auto server = node{};
  auto path = narrow_path{server.listen(), kib, 2048};
  const auto client = node{impatient(test_options())};
  const auto peer = client.connect(path.where());
  BOOST_TEST(!deliver(peer, checked_id, pattern({1, 0})));

  path.holds_answers = true;
  for (std::uint32_t index = 0; index < messages; ++index) { // For over two seconds.
    retry(peer, [&] { return peer.send(checked_id, pattern({0, index}, 60 * kib)); });
  }
  server.await_messages(1 + messages);
  BOOST_TEST(client.history() == "connected");
  BOOST_TEST(mentions(client.await(event_kind::degraded).cause, "silent"));
}

BOOST_AUTO_TEST_SUITE_END()
