// The C++ node that exchange.c talks to. It prints its address, and runs until its input ends.
#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

#include <weft/weft.hpp>

namespace {

using weft::message_id;

constexpr auto echo = message_id{1};
constexpr auto describe = message_id{2};
constexpr auto refuse = message_id{3};
constexpr auto never_answer = message_id{4};
constexpr auto tenant = message_id{5};
constexpr auto take_turn = message_id{6};
constexpr std::size_t large = 300'000;

auto bytes(std::string_view text) {
  return std::as_bytes(std::span{text});
}

std::string text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void expect(bool holds, const char* what) {
  if (!holds) {
    throw std::runtime_error{what};
  }
}

weft::task<> return_posts(weft::endpoint peer, bool tagged) {
  auto buffer = std::vector<std::byte>(large);
  for (;;) {
    auto wanted = tagged ? peer.receive_tagged({.ignore = ~0ULL}, buffer) : peer.receive(buffer);
    const auto got = co_await wanted;
    if (!got) {
      co_return;
    }
    const auto back = std::span{buffer}.first(got->size);
    const auto options = weft::operation_options{.data = got->data};
    auto sending = tagged ? peer.send_tagged(got->tag, back, options) : peer.post(back, options);
    std::ignore = co_await sending;
  }
}

/// Starts the operations that the C program has to serve.
weft::task<> use_peer(weft::request asked, weft::region loanable) {
  try {
    const auto peer = asked.endpoint();
    const auto theirs = weft::region_descriptor::unpack(asked.bytes()).value();
    auto read = std::array<std::byte, 8>{};
    const auto put = co_await peer.put(bytes("from C++"), theirs, 8);
    const auto got = co_await peer.get(read, theirs, 8);
    expect(put && got && text(read) == "from C++", "put and get");
    const auto found =
        co_await peer.fetch_atomic<std::uint64_t>(weft::atomic_op::add, theirs, 0, 5);
    expect(found.value() == 0, "atomic");

    const auto keys = weft::metadata{{"tenant", "green"}};
    const auto options =
        weft::operation_options{.timeout = std::chrono::hours{1}, .metadata = keys};
    const auto reply = co_await peer.call(echo, bytes("ask"), options);
    expect(text(reply.value().bytes()) == "green", "call");
    const auto failed = co_await peer.call(refuse, {});
    expect(!failed && failed.error().status() == -7, "failed call");
    const auto dropped = co_await peer.call(never_answer, {});
    expect(!dropped && dropped.error().code() == weft::errc::request_dropped, "dropped call");

    std::ranges::fill(loanable.bytes(), std::byte{9});
    const auto slice = loanable.slice(0, large).value();
    const auto returned = co_await peer.lend(describe, slice);
    expect(returned.has_value(), "loan");
    asked.reply({});
  } catch (const std::exception& failure) {
    asked.fail(weft::error::of_status(1, failure.what()));
  }
}

} // namespace

int main() {
  auto unanswered = std::vector<weft::request>{};
  auto node = weft::runtime::start({.name = "c++"}).value();
  const auto memory = node.allocate_region(2 * large, {.access = weft::rights::all}).value();
  node.on_message(echo,
                  [](weft::message got) { std::ignore = got.endpoint().send(echo, got.bytes()); });
  node.on_call(echo, [](weft::request asked) { asked.reply(asked.bytes()); });
  node.on_call(describe,
               [packed = memory.descriptor().pack()](auto asked) { asked.reply(packed); });
  node.on_call(refuse, [](auto asked) { asked.fail(weft::error::of_status(404, "no such key")); });
  node.on_call(never_answer, [&](weft::request asked) { unanswered.push_back(std::move(asked)); });
  node.on_call(tenant, [](weft::request asked) {
    asked.reply(bytes(asked.metadata().find("tenant").value_or("")));
  });
  node.on_call(take_turn,
               [memory](auto asked) { weft::spawn(use_peer(std::move(asked), memory)); });
  node.on_event([](const weft::endpoint_event& event) {
    if (event.kind == weft::event_kind::connected) {
      weft::spawn(return_posts(event.endpoint, false));
      weft::spawn(return_posts(event.endpoint, true));
    }
  });
  std::cout << to_string(node.listen("127.0.0.1:0").value()) << std::endl;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}
