#include <weft/actors.hpp>

#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "base/failure.hpp"

namespace weft {
namespace {

constexpr std::size_t max_gateway_operations = 4096;

using byte_vector = std::vector<std::byte>;
using gateway_inside = gateway::extend<portable::signature<detail::gateway_step>>;

class gateway_actor final : public gateway_inside::base {
public:
  gateway_actor(caf::actor_config& config, domain served)
      : gateway_inside::base{config}, served_{std::move(served)} {}

  [[nodiscard]] const char* name() const override { return "weft.gateway"; }

  void on_exit() override {
    blocked_.clear();
    promises_.clear();
  }

protected:
  behavior_type make_behavior() override {
    return {
        [this](ask::listen& it) { return ask::answer<weft::address>{served_.listen(it.where)}; },
        [this](ask::connect& it) {
          return ask::answer<endpoint>{served_.connect(it.where, it.options)};
        },
        [this](ask::send& it) {
          return begin<void>(it.peer, std::move(it.bytes), [&](byte_vector& bytes) {
            return it.peer.deliver(it.id, bytes, it.options);
          });
        },
        [this](ask::call& it) {
          return begin<parcel>(it.peer, std::move(it.bytes), [&](byte_vector& bytes) {
            return it.peer.call(it.id, bytes, it.options);
          });
        },
        [this](ask::put& it) {
          return begin<void>(it.peer, std::move(it.bytes), [&](byte_vector& bytes) {
            return it.peer.put(bytes, it.region, it.offset, it.options);
          });
        },
        [this](ask::get& it) { return begin_get(it); },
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
        [](detail::gateway_step& step) { step.run(); }};
  }

private:
  struct job {
    std::function<result<>()> start;
    std::function<void(const error&)> fail;
  };

  struct line {
    endpoint peer;
    std::deque<job> jobs;
  };

  /// A way for any thread to have work done as this actor.
  [[nodiscard]] auto courier() {
    return [self = caf::actor_cast<gateway_inside>(this)](std::function<void()> work) {
      portable::send(self, detail::gateway_step{std::move(work)});
    };
  }

  caf::result<ask::answer<byte_vector>> begin_get(const ask::get& it) {
    auto target = byte_vector{};
    try {
      // No more than the region has: one byte over is enough for the peer to refuse it.
      target.resize(it.size > it.region.length ? it.region.length + 1 : it.size);
    } catch (const std::exception&) {
      return ask::answer<byte_vector>{
          detail::fail(errc::message_too_large, "there is no memory for a get of that size")};
    }
    return begin<byte_vector>(it.peer, std::move(target), [&](byte_vector& bytes) {
      return it.peer.get(bytes, it.region, it.offset, it.options);
    });
  }

  template <class T, class Describe>
  caf::result<ask::answer<T>> begin(const endpoint& peer, byte_vector owned,
                                    const Describe& describe) {
    if (promises_.size() == max_gateway_operations) {
      return ask::answer<T>{detail::fail(errc::would_block)};
    }
    const auto number = ++operations_;
    promises_.emplace(number, make_response_promise<caf::response_promise>());
    const auto settle = [this, number](result<T> outcome) {
      promises_.extract(number).mapped().deliver(ask::answer<T>{std::move(outcome)});
    };
    const auto bytes = std::make_shared<byte_vector>(std::move(owned));
    const auto done = [send = courier(), settle, bytes](const auto& outcome) {
      if constexpr (std::is_same_v<T, byte_vector>) {
        send([=] { settle(outcome.map([&] { return std::move(*bytes); })); });
      } else {
        send([=] { settle(outcome); });
      }
    };
    enqueue(peer, {[operation = describe(*bytes), done] { return operation.then(done); },
                   [settle](const error& why) { settle(tl::unexpected{why}); }});
    return caf::delegated<ask::answer<T>>{};
  }

  void enqueue(const endpoint& peer, job added) {
    const auto waiting = std::ranges::find(blocked_, peer, &line::peer);
    if (waiting != blocked_.end()) {
      waiting->jobs.push_back(std::move(added));
    } else {
      drain(blocked_.insert(blocked_.end(), {peer, {std::move(added)}}));
    }
  }

  void drain(std::list<line>::iterator next) {
    for (auto& jobs = next->jobs; !jobs.empty(); jobs.pop_front()) {
      auto started = jobs.front().start();
      if (!started && started.error().code() == errc::would_block) {
        started = next->peer.when_writable([this, next, send = courier()](const result<>& /*any*/) {
          send([this, next] { drain(next); });
        });
        if (started) {
          return;
        }
      }
      if (!started) {
        jobs.front().fail(started.error());
      }
    }
    blocked_.erase(next);
  }

  domain served_;
  std::map<std::uint64_t, caf::response_promise> promises_;
  std::list<line> blocked_;
  std::uint64_t operations_ = 0;
};

} // namespace

gateway spawn_gateway(caf::actor_system& system, const domain& served) {
  return system.spawn<gateway_actor>(served);
}

} // namespace weft
