// 200 sensor actors report to an aggregator on another node, which sends commands back and monitors
// them. Only the lines that name `weft` differ from the same program on caf::io.

#include <cstdint>
#include <iostream>
#include <memory>
#include <stdexcept>

#include <caf/all.hpp>
#include <weft/middleman.hpp>

namespace {

constexpr std::int32_t sensor_count = 200;
constexpr std::int32_t readings_wanted = 10;

/// Asks each sensor for one reading after another, and then has it stop.
caf::behavior aggregator(caf::event_based_actor* self, const caf::actor& owner) {
  const auto sum = std::make_shared<std::int32_t>(0);
  const auto ended = std::make_shared<std::int32_t>(0);
  self->set_down_handler([self, owner, sum, ended](caf::down_msg& /*down*/) {
    if (++*ended == sensor_count) {
      self->send(owner, *sum);
      self->quit();
    }
  });
  return {[self](caf::join_atom /*unused*/, const caf::actor& sensor) {
            self->monitor(sensor);
            self->send(sensor, caf::get_atom_v);
          },
          [self, sum](caf::put_atom /*unused*/, const caf::actor& sensor, std::int32_t reading) {
            *sum += reading;
            if (reading < readings_wanted) {
              self->send(sensor, caf::get_atom_v);
            } else {
              self->send_exit(sensor, caf::exit_reason::user_shutdown);
            }
          }};
}

caf::behavior sensor(caf::event_based_actor* self, const caf::actor& boss) {
  self->send(boss, caf::join_atom_v, caf::actor_cast<caf::actor>(self));
  return {[self, boss, reading = 0](caf::get_atom /*unused*/) mutable {
    self->send(boss, caf::put_atom_v, caf::actor_cast<caf::actor>(self), ++reading);
  }};
}

template <class T>
T must(caf::expected<T> outcome) {
  if (!outcome) {
    throw std::runtime_error{to_string(outcome.error())};
  }
  return std::move(*outcome);
}

/// The sensors' node. It would be another process, on this host or any other.
void run_sensors(std::uint16_t port) {
  auto config = caf::actor_system_config{};
  config.load<weft::middleman>();
  auto system = caf::actor_system{config};
  const auto boss = must(weft::middleman::of(system).remote_actor("localhost", port));
  for (std::int32_t count = 0; count < sensor_count; ++count) {
    system.spawn(sensor, boss);
  }
} // A system waits for its actors.

int caf_main(caf::actor_system& system) {
  const auto self = caf::scoped_actor{system};
  const auto boss = system.spawn(aggregator, caf::actor_cast<caf::actor>(self));
  run_sensors(must(weft::middleman::of(system).publish(boss, 0, "127.0.0.1")));
  auto sum = 0;
  self->receive([&](std::int32_t reported) { sum = reported; });
  std::cout << "the readings add up to " << sum << '\n';
  return sum == sensor_count * readings_wanted * (readings_wanted + 1) / 2 ? 0 : 1;
}

} // namespace

CAF_MAIN(weft::middleman) // NOLINT(bugprone-exception-escape)
