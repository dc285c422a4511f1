// A service of CAF actors that uses weft by typed messages alone.
//
// A gateway is a node as a typed actor. One actor asks its gateway for the calls with an id, and
// answers them in upper case. Another asks the gateway of a second node to connect and to call.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <locale>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <weft/actors.hpp>

namespace {

namespace ask = weft::ask;
namespace portable = weft::portable; // So that this builds with CAF 0.17 and 1.x.

constexpr weft::message_id shout_id{1};
constexpr auto patience = std::chrono::seconds{30};

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::byte> bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span{text});
  return {bytes.begin(), bytes.end()};
}

template <class T>
T must(weft::result<T> outcome) {
  if (!outcome) {
    throw std::runtime_error{outcome.error().message()};
  }
  if constexpr (!std::is_void_v<T>) {
    return *std::move(outcome);
  }
}

using shouter = caf::typed_actor<portable::signature<weft::batch<weft::request>>>;

/// The next batch comes when this one is gone, so the mailbox never grows.
shouter::behavior_type shout(const std::locale& language) {
  return {[language](const weft::batch<weft::request>& calls) {
    for (auto& call : calls.items()) {
      auto text = text_of(call.bytes());
      std::ranges::transform(text, text.begin(),
                             [&](char letter) { return std::toupper(letter, language); });
      call.reply(bytes_of(text));
    }
  }};
}

using asker = caf::typed_actor<portable::signature<std::string, std::string>>;

/// Has a text shouted by the peer. It never blocks, so it can have many calls under way.
asker::behavior_type forward(asker::pointer self, const weft::gateway& gateway,
                             const weft::endpoint& peer) {
  return {[self, gateway, peer](const std::string& text) {
    auto promise = self->make_response_promise<std::string>();
    portable::request(self, gateway, caf::infinite,
                      ask::call{peer, shout_id, bytes_of(text), {.timeout = patience}})
        .then([promise](const ask::answer<weft::parcel>& answer) mutable {
          const auto& reply = answer.outcome;
          if (reply) {
            promise.deliver(text_of(reply->bytes()));
          } else {
            promise.deliver(make_error(caf::sec::runtime_error, reply.error().message()));
          }
        });
    return promise;
  }};
}

/// Sends a request from outside any actor, and waits for the answer.
template <class Answer, class Handle, class Request>
Answer wait_for(caf::actor_system& system, const Handle& target, Request request) {
  auto answer = Answer{};
  const auto self = caf::scoped_actor{system};
  portable::request(self, target, patience, std::move(request))
      .receive([&](Answer& given) { answer = std::move(given); },
               [](const caf::error& why) { throw std::runtime_error{to_string(why)}; });
  return answer;
}

/// The same with a gateway, whose answer holds a value or one of weft's errors.
template <class T, class Request>
T ask_for(caf::actor_system& system, const weft::gateway& gateway, Request request) {
  return must(wait_for<ask::answer<T>>(system, gateway, std::move(request)).outcome);
}

} // namespace

int main() try {
  auto config = caf::actor_system_config{};
  auto system = caf::actor_system{config};

  const auto server_node = must(weft::start_runtime(system));
  const auto server = weft::spawn_gateway(system, server_node);
  const auto worker = system.spawn(shout, std::locale::classic());
  ask_for<void>(system, server, ask::calls{shout_id, weft::to_actor(worker)});
  const auto where = ask_for<weft::address>(system, server, ask::listen{"127.0.0.1:0"});

  const auto client_node = must(weft::start_runtime(system));
  const auto client = weft::spawn_gateway(system, client_node);
  const auto peer = ask_for<weft::endpoint>(system, client, ask::connect{to_string(where)});
  const auto front = system.spawn(forward, client, peer);

  const auto heard = wait_for<std::string>(system, front, std::string{"hello, actors"});
  std::cout << heard << '\n';
  return heard == "HELLO, ACTORS" ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
