// gRPC's side of compare_services: TLS on loopback, and a server with one thread on a completion
// queue, which is gRPC's quickest kind.
//
//   bench_grpc LANES CERTIFICATES COUNT SERVER_CORE CLIENT_CORE
//
// With 0 lanes the client makes blocking calls. Otherwise it keeps that many under way.

#include <fstream>
#include <iostream>
#include <iterator>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "call_report.hpp"
#include "greeter.grpc.pb.h"

namespace {

using weft::bench::process_pair;

std::string file_text(const std::string& path) {
  auto file = std::ifstream{path};
  return {std::istreambuf_iterator<char>{file}, {}};
}

/// It frees itself once it has answered, or the server has shut down.
struct served_call {
  served_call(greeter::Greeter::AsyncService& service, grpc::ServerCompletionQueue& queue) {
    service.RequestGreet(&context, &hello, &writer, &queue, &queue, this);
  }

  grpc::ServerContext context;
  greeter::Hello hello;
  grpc::ServerAsyncResponseWriter<greeter::Greeting> writer{&context};
  bool has_answered = false;
};

void serve_queue(greeter::Greeter::AsyncService& service, grpc::ServerCompletionQueue& queue) {
  for (int index = 0; index < 256; ++index) {
    new served_call{service, queue};
  }
  void* tag = nullptr;
  for (auto is_good = false; queue.Next(&tag, &is_good);) {
    auto* call = static_cast<served_call*>(tag);
    if (!is_good || std::exchange(call->has_answered, true)) {
      delete call;
      continue;
    }
    auto greeting = greeter::Greeting{};
    greeting.set_text(call->hello.name());
    greeting.set_number(call->hello.number() + 1);
    call->writer.Finish(greeting, grpc::Status::OK, call);
    new served_call{service, queue};
  }
}

void run_server(const process_pair& pair, const std::string& folder) {
  auto tls = grpc::SslServerCredentialsOptions{};
  tls.pem_key_cert_pairs.push_back(
      {file_text(folder + "/node.key"), file_text(folder + "/node.crt")});
  auto service = greeter::Greeter::AsyncService{};
  auto builder = grpc::ServerBuilder{};
  auto port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::SslServerCredentials(tls), &port);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  const auto thread = std::jthread{[&] { serve_queue(service, *queue); }};
  std::ignore = pair.swap("127.0.0.1:" + std::to_string(port));
  weft::bench::attend_client(pair);
  server->Shutdown();
  queue->Shutdown();
}

struct made_call {
  void check() const {
    if (!status.ok() || greeting.number() != number + 1) {
      throw std::runtime_error{"a call has failed: " + status.error_message()};
    }
  }

  std::uint64_t number = 0;
  grpc::ClientContext context{};
  greeter::Greeting greeting{};
  grpc::Status status{};
  std::unique_ptr<grpc::ClientAsyncResponseReader<greeter::Greeting>> reader{};
};

void make_calls(greeter::Greeter::Stub& stub, std::size_t lanes, std::size_t count) {
  auto hello = greeter::Hello{};
  hello.set_name(std::string(32, 'n'));
  auto queue = grpc::CompletionQueue{};
  for (std::size_t begun = 0, ended = 0; ended < count;) {
    hello.set_number(begun);
    if (lanes == 0) {
      auto call = made_call{begun++};
      call.status = stub.Greet(&call.context, hello, &call.greeting);
      call.check();
      ++ended;
    } else if (begun < count && begun - ended < lanes) {
      auto* call = new made_call{begun++};
      call->reader = stub.AsyncGreet(&call->context, hello, &queue);
      call->reader->Finish(&call->greeting, &call->status, call);
    } else {
      void* tag = nullptr;
      auto is_good = false;
      queue.Next(&tag, &is_good);
      std::unique_ptr<made_call> {
        static_cast<made_call*>(tag)
      } -> check();
      ++ended;
    }
  }
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments =
      weft::bench::arguments_of(argc, argv, 5, "LANES CERTIFICATES COUNT and two cores");
  const auto pair = process_pair{arguments[4], arguments[5]};
  if (!pair.is_client()) {
    run_server(pair, arguments[2]);
    return 0;
  }
  auto direct = grpc::ChannelArguments{};
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto tls = grpc::SslCredentials({file_text(arguments[2] + "/node.crt"), "", ""});
  {
    const auto stub = greeter::Greeter::NewStub(
        grpc::CreateCustomChannel("ipv4:" + pair.swap("ready"), tls, direct));
    weft::bench::report_calls(pair, std::stoul(arguments[3]), [&](std::size_t count) {
      make_calls(*stub, std::stoul(arguments[1]), count);
    });
  }
  pair.await_server();
} catch (const std::exception& failure) {
  std::cerr << "bench_grpc: " << failure.what() << '\n';
  return 1;
}
