#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <weft/actors.hpp>

#include "base/failure.hpp"

namespace weft::detail {

inline constexpr std::size_t max_unanswered_operations = 4096;

template <class Handle>
using with_steps = typename Handle::template extend<portable::signature<gateway_step>>;

/// The base of an actor that starts operations for messages, and answers when they complete. Its
/// behaviour has to include take_steps().
template <class Handle>
class operating_actor : public with_steps<Handle>::base {
public:
  explicit operating_actor(caf::actor_config& config) : with_steps<Handle>::base{config} {}

  void on_exit() override {
    lines_.clear();
    promises_.clear();
  }

  /// Once it has answered all that it has been asked.
  void quit_when_idle(const caf::error& reason) {
    exit_reason_ = reason;
    forget_if_idle({});
  }

protected:
  using byte_vector = std::vector<std::byte>;
  template <class T>
  using answered = caf::result<ask::answer<T>>;

  [[nodiscard]] static auto take_steps() {
    return [](gateway_step& step) { step.run(); };
  }

  /// A way for any thread to have work done as this actor.
  [[nodiscard]] auto courier() {
    return [self = caf::actor_cast<with_steps<Handle>>(this)](std::function<void()> work) {
      portable::send(self, gateway_step{std::move(work)});
    };
  }

  answered<void> begin(const endpoint& peer, ask::send& it) {
    return begin<void>(peer, std::move(it.bytes),
                       [&](byte_vector& bytes) { return peer.deliver(it.id, bytes, it.options); });
  }

  answered<parcel> begin(const endpoint& peer, ask::call& it) {
    return begin<parcel>(peer, std::move(it.bytes),
                         [&](byte_vector& bytes) { return peer.call(it.id, bytes, it.options); });
  }

  answered<void> begin(const endpoint& peer, ask::put& it) {
    return begin<void>(peer, std::move(it.bytes), [&](byte_vector& bytes) {
      return peer.put(bytes, it.region, it.offset, it.options);
    });
  }

  answered<byte_vector> begin(const endpoint& peer, const ask::get& it) {
    // No more than the region has: one byte over is enough for the peer to refuse it.
    auto target = room_for(it.size > it.region.length ? it.region.length + 1 : it.size);
    if (!target) {
      return ask::answer<byte_vector>{tl::unexpected{target.error()}};
    }
    return begin<byte_vector>(
        peer, std::move(*target),
        [&](byte_vector& bytes) { return peer.get(bytes, it.region, it.offset, it.options); },
        [](const result<>& outcome, byte_vector& bytes) {
          return outcome.map([&] { return std::move(bytes); });
        });
  }

  [[nodiscard]] static result<byte_vector> room_for(std::size_t size) {
    try {
      return byte_vector(size);
    } catch (const std::exception&) {
      return fail(errc::message_too_large, "there is no memory for a buffer of that size");
    }
  }

  struct as_it_is {
    auto operator()(const auto& outcome, byte_vector& /*bytes*/) const { return outcome; }
  };

  /// `describe` gives the operation on `owned`, and `finish` the answer from its outcome and those
  /// bytes. It starts after the earlier ones on `peer`. A receive, which never waits for credit,
  /// names an empty endpoint and so has a line of its own.
  template <class T, class Describe, class Finish = as_it_is>
  answered<T> begin(const endpoint& peer, byte_vector owned, const Describe& describe,
                    Finish finish = {}) {
    auto& own = lines_[peer];
    if (own.unanswered == max_unanswered_operations) {
      return ask::answer<T>{fail(errc::would_block)};
    }
    ++own.unanswered;
    const auto number = ++operations_;
    promises_.emplace(number, this->template make_response_promise<caf::response_promise>());
    const auto settle = [this, number, &own](result<T> outcome) {
      promises_.extract(number).mapped().deliver(ask::answer<T>{std::move(outcome)});
      --own.unanswered;
    };
    const auto bytes = std::make_shared<byte_vector>(std::move(owned));
    const auto done = [this, send = courier(), settle, bytes, finish, peer](const auto& outcome) {
      send([this, settle, bytes, finish, peer, outcome] {
        settle(finish(outcome, *bytes));
        forget_if_idle(peer);
      });
    };
    own.jobs.push_back({[operation = describe(*bytes), done] { return operation.then(done); },
                        [settle](const error& why) { settle(tl::unexpected{why}); }});
    if (own.jobs.size() == 1) {
      drain(peer);
    }
    return caf::delegated<ask::answer<T>>{};
  }

private:
  struct job {
    std::function<result<>()> start;
    std::function<void(const error&)> fail;
  };

  /// One endpoint's operations.
  struct line {
    std::deque<job> jobs; ///< Those that wait for credit.
    std::size_t unanswered = 0;
  };

  void drain(const endpoint& peer) {
    for (auto& jobs = lines_.at(peer).jobs; !jobs.empty(); jobs.pop_front()) {
      auto started = jobs.front().start();
      if (!started && started.error().code() == errc::would_block && peer) {
        started = peer.when_writable([this, peer, send = courier()](const result<>& /*any*/) {
          send([this, peer] { drain(peer); });
        });
        if (started) {
          return;
        }
      }
      if (!started) {
        jobs.front().fail(started.error());
      }
    }
    forget_if_idle(peer);
  }

  void forget_if_idle(const endpoint& peer) {
    if (const auto found = lines_.find(peer);
        found != lines_.end() && found->second.unanswered == 0) {
      lines_.erase(found);
    }
    if (exit_reason_ && lines_.empty()) {
      this->quit(*exit_reason_);
    }
  }

  std::unordered_map<endpoint, line> lines_;
  std::map<std::uint64_t, caf::response_promise> promises_;
  std::uint64_t operations_ = 0;
  std::optional<caf::error> exit_reason_;
};

} // namespace weft::detail
