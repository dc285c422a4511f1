#pragma once

#include <chrono>

#include "support/node.hpp"

namespace weft::test {

/// A server on its own thread, and a connected client in any mode of threading.
struct threaded_pair {
  explicit threaded_pair(threading client_mode, runtime_options options = test_options())
      : mode{client_mode}, server{options}, client{(options.threads = client_mode, options)} {
    turn_until([&] {
      return client.count(event_kind::connected) == 1 && server.count(event_kind::connected) == 1;
    });
    await_link(to_server);
    to_client = server.await(event_kind::connected).endpoint;
  }

  /// Waits for `done`, and meanwhile turns the client's shard if its mode allows that.
  template <class Done>
  void turn_until(Done done, place where = place::current()) const {
    eventually(
        [&] {
          if (mode != threading::own_threads) {
            client->shard().wait(std::chrono::microseconds{200});
          }
          return done();
        },
        where);
  }

  threading mode;
  node server;
  node client;
  endpoint to_server = must(client->connect(server.listen()));
  endpoint to_client;
};

} // namespace weft::test
