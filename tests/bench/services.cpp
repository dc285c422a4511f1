// weft's side of compare_services, with default options.
//
//   bench_services TEST TRANSPORT CERTIFICATES COUNT SERVER_CORE CLIENT_CORE
//
// TEST is a kind of call (protobuf, raw-protobuf, struct or raw-struct), with `:N` for N coroutines
// in place of one blocking caller; or `messages:SIZE`. CERTIFICATES is a folder, or `-` for no TLS.

#include <iostream>

#include <weft/services.hpp>

#include "call_report.hpp"
#include "greeter.pb.h"
#include "protobuf_codec.hpp"

namespace {

using weft::bench::process_pair;

struct sample {
  std::uint64_t number = 0;
  double value = 0;
};

constexpr auto greet = weft::method<greeter::Hello, greeter::Greeting>{1, "greet"};
constexpr auto scale = weft::method<sample, sample>{2, "scale"};
constexpr auto raw_greet = weft::message_id{3};
constexpr auto raw_scale = weft::message_id{4};
constexpr auto texts = weft::topic<std::string>{1};

greeter::Greeting answer(const greeter::Hello& hello) {
  auto greeting = greeter::Greeting{};
  greeting.set_text(hello.name());
  greeting.set_number(hello.number() + 1);
  return greeting;
}

template <class Message>
Message parsed(std::span<const std::byte> bytes) {
  auto value = Message{};
  if constexpr (std::is_same_v<Message, sample>) {
    std::memcpy(&value, bytes.data(), sizeof value);
  } else {
    value.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }
  return value;
}

void serve_all(const weft::domain& node) {
  weft::serve(node, greet, answer);
  weft::serve(node, scale, [](sample given) { return sample{given.number + 1, given.value}; });
  weft::serve(node, texts, [](const std::string& /*text*/) {});
  node.on_call(raw_greet, [](weft::request asked) {
    const auto reply = answer(parsed<greeter::Hello>(asked.bytes())).SerializeAsString();
    asked.reply(std::as_bytes(std::span{reply}));
  });
  node.on_call(raw_scale, [](weft::request asked) {
    auto given = parsed<sample>(asked.bytes());
    ++given.number;
    asked.reply(std::as_bytes(std::span{&given, 1}));
  });
}

/// One kind of call: start() describes it, and check() takes its result.
template <bool IsProtobuf, bool IsTyped>
struct caller {
  auto start() {
    hello.set_number(++plain.number);
    if constexpr (IsTyped && IsProtobuf) {
      return weft::call(peer, greet, hello);
    } else if constexpr (IsTyped) {
      return weft::call(peer, scale, plain);
    } else if constexpr (IsProtobuf) {
      bytes = hello.SerializeAsString();
      return peer.call(raw_greet, std::as_bytes(std::span{bytes}));
    } else {
      return peer.call(raw_scale, std::as_bytes(std::span{&plain, 1}));
    }
  }

  template <class Reply>
  void check(const weft::result<Reply>& reply) const {
    if (number_of(reply.value()) != plain.number + 1) {
      throw std::runtime_error{"a reply is wrong"};
    }
  }

  static std::uint64_t number_of(const greeter::Greeting& reply) { return reply.number(); }
  static std::uint64_t number_of(const sample& reply) { return reply.number; }
  static std::uint64_t number_of(const weft::parcel& reply) {
    return number_of(
        parsed<std::conditional_t<IsProtobuf, greeter::Greeting, sample>>(reply.bytes()));
  }

  weft::endpoint peer;
  greeter::Hello hello{};
  sample plain{};
  std::string bytes{};
};

template <class Caller>
weft::task<> lane(Caller own, std::size_t count) {
  while (count-- != 0) {
    own.check(co_await own.start());
  }
}

template <class Caller>
void make_calls(const weft::endpoint& peer, std::size_t lanes, std::size_t count) {
  auto own = Caller{peer};
  own.hello.set_name(std::string(32, 'n'));
  auto all = std::vector<weft::task<>>{};
  while (all.size() < lanes) {
    all.push_back(lane(own, count / lanes));
  }
  weft::spawn(weft::when_all(std::move(all))).get();
  while (lanes == 0 && count-- != 0) {
    own.check(own.start().wait());
  }
}

/// From the main thread, as a program that used ZeroMQ would.
void send_messages(const weft::endpoint& peer, std::size_t size, std::size_t count) {
  const auto text = std::string(size, 't');
  while (count-- != 0) {
    if (!weft::send(peer, texts, text) &&
        !weft::deliver(peer, texts, text).until_buffer_free().wait()) {
      throw std::runtime_error{"a message has failed"};
    }
  }
  if (!peer.flush().wait()) {
    throw std::runtime_error{"the flush has failed"};
  }
}

weft::runtime start_node(const std::string& transport, const std::string& certificates) {
  auto options = weft::runtime_options{};
  if (const auto set = weft::set_option(options, "transports", transport); !set) {
    throw std::runtime_error{set.error().message()};
  }
  if (certificates != "-") {
    const auto certificate = certificates + "/node.crt";
    options.domain.certificate = {certificate, certificates + "/node.key", certificate};
  }
  return weft::runtime::start(options).value();
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments =
      weft::bench::arguments_of(argc, argv, 6, "TEST TRANSPORT CERTIFICATES COUNT and two cores");
  const auto pair = process_pair{arguments[5], arguments[6]};
  const auto node = start_node(arguments[2], arguments[3]);
  if (!pair.is_client()) {
    serve_all(node);
    std::ignore = pair.swap(to_string(node.listen("127.0.0.1:0").value()));
    weft::bench::attend_client(pair);
    return 0;
  }
  const auto tests = std::map<std::string, decltype(&send_messages)>{
      {"protobuf", make_calls<caller<true, true>>},
      {"raw-protobuf", make_calls<caller<true, false>>},
      {"struct", make_calls<caller<false, true>>},
      {"raw-struct", make_calls<caller<false, false>>},
      {"messages", send_messages}};
  const auto peer = node.connect(pair.swap("ready")).value();
  const auto colon = arguments[1].find(':');
  const auto test = tests.at(arguments[1].substr(0, colon));
  const auto amount = colon == std::string::npos ? 0 : std::stoul(arguments[1].substr(colon + 1));
  weft::bench::report_calls(pair, std::stoul(arguments[4]),
                            [&](std::size_t count) { test(peer, amount, count); });
  pair.await_server();
} catch (const std::exception& failure) {
  std::cerr << "bench_services: " << failure.what() << '\n';
  return 1;
}
