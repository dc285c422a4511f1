// Two processes with CAF actors, on CAF's own networking or on weft's with default options.
//
//   bench_remote_actors NETWORK TEST COUNT SERVER_CORE CLIENT_CORE
//
// NETWORK is io, shm or tcp. TEST is `requests`, one at a time, or `messages`.

#include <iostream>

#include <caf/all.hpp>
#include <caf/io/all.hpp>

#include <weft/middleman.hpp>

#include "call_report.hpp"

namespace {

using weft::bench::process_pair;

caf::behavior counter() {
  const auto count = std::make_shared<std::uint64_t>(0);
  return {[count](caf::put_atom /*unused*/, std::uint64_t /*value*/) { ++*count; },
          [count](caf::get_atom /*unused*/) { return std::exchange(*count, 0); }};
}

void ask_again(caf::event_based_actor* self, const caf::actor& server, std::size_t count) {
  if (count != 0) {
    self->request(server, caf::infinite, caf::get_atom_v).then([=](std::uint64_t /*seen*/) {
      ask_again(self, server, count - 1);
    });
  }
}

void send_messages(caf::event_based_actor* self, const caf::actor& server, std::size_t count) {
  for (std::uint64_t value = 0; value < count; ++value) {
    self->send(server, caf::put_atom_v, value);
  }
  self->request(server, caf::infinite, caf::get_atom_v).then([=](std::uint64_t seen) {
    if (seen != count) {
      self->quit(make_error(caf::sec::runtime_error));
    }
  });
}

void measure(caf::actor_system& system, auto& network, const process_pair& pair, bool is_stream,
             std::size_t count) {
  if (!pair.is_client()) {
    const auto served = system.spawn(counter);
    std::ignore = pair.swap(std::to_string(network.publish(served, 0, "127.0.0.1").value()));
    weft::bench::attend_client(pair);
    return caf::anon_send_exit(served, caf::exit_reason::user_shutdown);
  }
  const auto port = static_cast<std::uint16_t>(std::stoul(pair.swap("ready")));
  const auto server = network.remote_actor("127.0.0.1", port).value();
  const auto self = caf::scoped_actor{system};
  weft::bench::report_calls(pair, count, [&](std::size_t some) {
    self->spawn<caf::monitored>(is_stream ? send_messages : ask_again, server, some);
    self->receive([](const caf::down_msg& down) {
      if (down.reason) {
        throw std::runtime_error{to_string(down.reason)};
      }
    });
  });
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments =
      weft::bench::arguments_of(argc, argv, 5, "NETWORK TEST COUNT and two cores");
  const auto pair = process_pair{arguments[4], arguments[5]};
  const bool is_stream = arguments[2] == "messages";
  const auto count = std::stoul(arguments[3]);
  auto config = caf::actor_system_config{};
  if (arguments[1] == "io") {
#if CAF_MAJOR_VERSION >= 1
    caf::io::middleman::init_global_meta_objects();
#endif
    auto system = caf::actor_system{config.load<caf::io::middleman>()};
    measure(system, system.middleman(), pair, is_stream, count);
  } else {
    auto system = caf::actor_system{config.load<weft::middleman>()};
    auto& network = weft::middleman::of(system);
    const auto link = arguments[1] == "shm" ? weft::transport::shm : weft::transport::tcp;
    if (const auto started = network.configure({{.transports = {link}}}); !started) {
      throw std::runtime_error{started.error().message()};
    }
    measure(system, network, pair, is_stream, count);
  }
  if (pair.is_client()) {
    pair.await_server();
  }
} catch (const std::exception& failure) {
  std::cerr << "bench_remote_actors: " << failure.what() << '\n';
  return 1;
}
