#include <weft/actors.hpp>

#include "operating_actor.hpp"

namespace weft {
namespace {

class gateway_actor final : public detail::operating_actor<gateway> {
public:
  gateway_actor(caf::actor_config& config, domain served)
      : operating_actor{config}, served_{std::move(served)} {}

  [[nodiscard]] const char* name() const override { return "weft.gateway"; }

protected:
  behavior_type make_behavior() override {
    return {
        [this](ask::listen& it) { return ask::answer<weft::address>{served_.listen(it.where)}; },
        [this](ask::connect& it) {
          return ask::answer<endpoint>{served_.connect(it.where, it.options)};
        },
        [this](ask::send& it) { return begin(it.peer, it); },
        [this](ask::call& it) { return begin(it.peer, it); },
        [this](ask::put& it) { return begin(it.peer, it); },
        [this](ask::get& it) { return begin(it.peer, it); },
        [this](ask::messages& it) {
          return ask::answer<>{served_.subscribe_messages(it.id, std::move(it.target))};
        },
        [this](ask::calls& it) {
          return ask::answer<>{served_.subscribe_calls(it.id, std::move(it.target))};
        },
        [this](ask::events& it) {
          return ask::answer<>{served_.subscribe_events(std::move(it.target))};
        },
        [](ask::completions& it) {
          it.queue.subscribe(std::move(it.target));
          return ask::answer<>{};
        },
        [](ask::unmaps& it) {
          it.queue.subscribe(std::move(it.target));
          return ask::answer<>{};
        },
        take_steps()};
  }

private:
  domain served_;
};

} // namespace

gateway spawn_gateway(caf::actor_system& system, const domain& served) {
  return system.spawn<gateway_actor, caf::hidden>(served);
}

} // namespace weft
