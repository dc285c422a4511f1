// ZeroMQ's side of compare_services: a stream of messages between two PAIR sockets.
//
//   bench_zeromq SIZE TRANSPORT COUNT SERVER_CORE CLIENT_CORE
//
// TRANSPORT is tcp, or shm for ZeroMQ's ipc. An empty message asks for one back.

#include <zmq.h>

#include <iostream>
#include <thread>

#include "call_report.hpp"

namespace {

void require(bool has_worked) {
  if (!has_worked) {
    throw std::runtime_error{zmq_strerror(zmq_errno())};
  }
}

void receive_all(void* socket) {
  auto received = zmq_msg_t{};
  zmq_msg_init(&received);
  for (auto size = 0; (size = zmq_msg_recv(&received, socket, 0)) >= 0;) {
    require(size != 0 || zmq_send(socket, "", 0, 0) == 0);
  }
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments =
      weft::bench::arguments_of(argc, argv, 5, "SIZE TRANSPORT COUNT and two cores");
  const auto pair = weft::bench::process_pair{arguments[4], arguments[5]};
  auto* context = zmq_ctx_new();
  auto* socket = zmq_socket(context, ZMQ_PAIR);
  if (!pair.is_client()) {
    auto where = arguments[2] == "tcp" ? "tcp://127.0.0.1:*"
                                       : "ipc://@weft-bench-" + std::to_string(::getpid());
    require(zmq_bind(socket, where.c_str()) == 0);
    auto size = std::size_t{256};
    where.resize(size);
    require(zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, where.data(), &size) == 0);
    const auto thread = std::jthread{receive_all, socket};
    std::ignore = pair.swap(where.substr(0, size - 1));
    weft::bench::attend_client(pair);
    return zmq_ctx_shutdown(context);
  }
  require(zmq_connect(socket, pair.swap("ready").c_str()) == 0);
  const auto text = std::string(std::stoul(arguments[1]), 't');
  weft::bench::report_calls(pair, std::stoul(arguments[3]), [&](std::size_t count) {
    while (count-- != 0) {
      require(zmq_send(socket, text.data(), text.size(), 0) > 0);
    }
    require(zmq_send(socket, "", 0, 0) == 0 && zmq_recv(socket, nullptr, 0, 0) == 0);
  });
  pair.await_server();
} catch (const std::exception& failure) {
  std::cerr << "bench_zeromq: " << failure.what() << '\n';
  return 1;
}
