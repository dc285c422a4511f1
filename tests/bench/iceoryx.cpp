// A ping-pong of loaned chunks through iceoryx, as `weft bench --lend` does with weft. Neither side
// writes or reads the payload. It needs a running iox-roudi, and prints the nanoseconds of half a
// round trip.

#include <stdexcept>
#include <string>

#include <fmt/core.h>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>

#include "process_pair.hpp"

namespace {

class iceoryx_end {
public:
  iceoryx_end(const iox::capro::IdString_t& outward, const iox::capro::IdString_t& inward)
      : publisher_{{"weft", "bench", outward}}, subscriber_{{"weft", "bench", inward}} {
    while (!publisher_.hasSubscribers() ||
           subscriber_.getSubscriptionState() != iox::SubscribeState::SUBSCRIBED) {
    }
  }

  void send(std::uint32_t size) {
    const auto chunk = publisher_.loan(size);
    if (chunk.has_error()) {
      throw std::runtime_error{"iox-roudi has no chunk of that size"};
    }
    publisher_.publish(chunk.value());
  }

  void receive() {
    auto chunk = subscriber_.take();
    while (chunk.has_error()) {
      chunk = subscriber_.take();
    }
    subscriber_.release(chunk.value());
  }

private:
  iox::popo::UntypedPublisher publisher_;
  iox::popo::UntypedSubscriber subscriber_;
};

} // namespace

int main(int argc, char** argv) try {
  const auto arguments =
      weft::bench::arguments_of(argc, argv, 4, "SIZE COUNT SERVER_CORE CLIENT_CORE");
  const auto size = static_cast<std::uint32_t>(std::stoul(arguments[1]));
  const auto processes = weft::bench::process_pair{arguments[3], arguments[4]};
  const bool is_client = processes.is_client();
  iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                           iox::log::LogLevelOutput::kHideLogLevel);
  is_client ? iox::runtime::PoshRuntime::initRuntime("weft-client")
            : iox::runtime::PoshRuntime::initRuntime("weft-server");
  auto end = is_client ? iceoryx_end{"ping", "pong"} : iceoryx_end{"pong", "ping"};
  std::ignore = processes.swap("ready");
  const auto each_s = weft::bench::seconds_each(std::stoul(arguments[2]), [&](std::size_t count) {
    for (; count > 0; --count) {
      is_client ? end.send(size) : end.receive();
      is_client ? end.receive() : end.send(size);
    }
  });
  std::ignore = processes.swap("done");
  if (is_client) {
    fmt::print("{}\n", each_s / 2 * 1e9);
    processes.await_server();
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_iceoryx: {}\n", failure.what());
  return 1;
}
