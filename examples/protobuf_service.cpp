// A service whose messages are protobuf's, called through a pool. protobuf_codec.hpp is all the
// glue.

#include <iostream>

#include <weft/services.hpp>

#include "greeter.pb.h"
#include "protobuf_codec.hpp"

namespace {

enum class greeter_status { nameless = 1 };

constexpr auto greet =
    weft::method<greeter::Hello, greeter::Greeting>{1, "greet", weft::idempotent};

weft::result<greeter::Greeting> make_greeting(const greeter::Hello& hello) {
  if (hello.name().empty()) {
    return tl::unexpected{weft::error::of_status(greeter_status::nameless, "say who you are")};
  }
  auto greeting = greeter::Greeting{};
  greeting.set_text("Hello, " + hello.name());
  return greeting;
}

} // namespace

int main() try {
  const auto server = weft::runtime::start({.name = "server"}).value();
  weft::serve(server, greet, make_greeting);
  const auto address = to_string(server.listen("127.0.0.1:0").value());

  const auto client = weft::runtime::start({.name = "client"}).value();
  const auto servers = weft::pool::open(client, {address}).value();
  auto hello = greeter::Hello{};
  const auto refusal = weft::call(servers, greet, hello).wait();
  hello.set_name("world");
  const auto greeting = weft::call(servers, greet, hello).wait().value();
  std::cout << greeting.text() << '\n';
  return greeting.text() == "Hello, world" && !refusal &&
                 refusal.error().status<greeter_status>() == greeter_status::nameless
             ? 0
             : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
