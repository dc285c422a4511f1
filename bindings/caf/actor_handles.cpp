#include <weft/actor_handles.hpp>

#include <algorithm>
#include <stop_token>

#include <caf/system_messages.hpp>

#if CAF_MAJOR_VERSION >= 1
#include <caf/init_global_meta_objects.hpp>
#endif

#include "caf_versions.hpp"
#include "operating_actor.hpp"
#include "runtime/session/session_record.hpp"

namespace weft {
namespace {

#if CAF_MAJOR_VERSION >= 1
static_assert(caf::id_block::weft_messages::end <= caf::id_block::weft_handles::begin);

[[maybe_unused]] const bool are_handles_registered =
    (caf::init_global_meta_objects<caf::id_block::weft_handles>(), true);
#endif

/// Has `work` done as an actor of that class, after the messages that it has been sent.
template <class Actor, class Work>
void run_as(const caf::actor_addr& whom, Work work) {
  if (const auto alive = caf::actor_cast<caf::strong_actor_ptr>(whom)) {
    auto* self = static_cast<Actor*>(alive->get());
    detail::remote::tell(alive, caf::make_message_id(),
                         detail::gateway_step{[self, work] { work(*self); }});
  }
}

class endpoint_front final : public detail::operating_actor<endpoint_actor> {
public:
  endpoint_front(caf::actor_config& config, endpoint peer)
      : operating_actor{config}, peer_{std::move(peer)} {}

  [[nodiscard]] const char* name() const override { return "weft.endpoint"; }

protected:
  behavior_type make_behavior() override {
    return {
        [this](ask::send& it) { return begin(peer_, it); },
        [this](ask::call& it) { return begin(peer_, it); },
        [this](ask::put& it) { return begin(peer_, it); },
        [this](ask::get& it) { return begin(peer_, it); },
        [this](ask::post& it) {
          return begin<void>(peer_, std::move(it.bytes), [&](byte_vector& bytes) {
            return it.tag ? peer_.send_tagged(*it.tag, bytes, it.options)
                          : peer_.post(bytes, it.options);
          });
        },
        [this](ask::receive& it) { return begin_receive(it); },
        [this](ask::atomic<std::uint32_t>& it) { return begin_atomic(it); },
        [this](ask::atomic<std::uint64_t>& it) { return begin_atomic(it); },
        [this](ask::atomic<std::int32_t>& it) { return begin_atomic(it); },
        [this](ask::atomic<std::int64_t>& it) { return begin_atomic(it); },
        [this](ask::start& it) -> answered<void> {
          if (!it.operation) {
            return ask::answer<>{detail::fail(errc::invalid_argument, "it has no operation")};
          }
          return begin<void>(peer_, {},
                             [&](byte_vector& /*none*/) { return it.operation.value(); });
        },
        [this](ask::open_stream& it) {
          return ask::answer<stream_actor>{byte_stream::open(peer_, it.id, it.options, it.limits)
                                               .map([this](const byte_stream& opened) {
                                                 return actor_of(home_system(), opened);
                                               })};
        },
        [this](ask::info /*unused*/) { return ask::answer<endpoint_info>{peer_.info()}; },
        [this](ask::close /*unused*/) {
          // It takes its turn, so that it does not cut off those that wait for credit.
          return begin<void>(peer_, {}, [this](byte_vector& /*none*/) { return closing{peer_}; });
        },
        take_steps()};
  }

private:
  struct closing {
    [[nodiscard]] result<> then(const completion& done) const {
      peer.close();
      done({});
      return {};
    }

    endpoint peer;
  };

  answered<ask::received> begin_receive(const ask::receive& it) {
    auto target = room_for(it.capacity);
    if (!target) {
      return ask::answer<ask::received>{tl::unexpected{target.error()}};
    }
    return begin<ask::received>(
        {}, std::move(*target),
        [&](byte_vector& bytes) {
          return it.wanted ? peer_.receive_tagged(*it.wanted, bytes, it.options)
                           : peer_.receive(bytes, it.options);
        },
        [](const result<receipt>& outcome, byte_vector& bytes) {
          return outcome.map([&](const receipt& about) {
            bytes.resize(about.is_put ? 0 : about.size - about.overflow);
            return ask::received{about, std::move(bytes)};
          });
        });
  }

  template <class T>
  answered<T> begin_atomic(const ask::atomic<T>& it) {
    return begin<T>(peer_, {}, [&](byte_vector& /*none*/) {
      return it.expected
                 ? peer_.fetch_compare_swap<T>(it.region, it.offset, *it.expected, it.operand,
                                               it.options)
                 : peer_.fetch_atomic<T>(it.op, it.region, it.offset, it.operand, it.options);
    });
  }

  endpoint peer_;
};

/// A stream keeps its own reads and writes in order, so they need no endpoint's line.
class stream_front final : public detail::operating_actor<stream_actor> {
public:
  stream_front(caf::actor_config& config, byte_stream stream)
      : operating_actor{config}, stream_{std::move(stream)} {}

  [[nodiscard]] const char* name() const override { return "weft.stream"; }

protected:
  behavior_type make_behavior() override {
    return {[this](ask::read_item& it) {
              return begin<std::optional<byte_vector>>(
                  {}, {}, [&](byte_vector& /*none*/) { return stream_.read(it.options); });
            },
            [this](ask::write_item& it) {
              return begin<void>({}, std::move(it.bytes), [&](byte_vector& bytes) {
                return stream_.write(bytes, it.options);
              });
            },
            [this](ask::close /*unused*/) {
              stream_.close();
              return ask::answer<>{};
            },
            take_steps()};
  }

private:
  byte_stream stream_;
};

/// Spawns an actor with `handlers`, which lasts no longer than the runtime of `node`.
template <class Handle, class... Handlers>
Handle spawn_front(caf::actor_system& system, const domain& node, Handlers... handlers) {
  using inside = detail::with_steps<Handle>;
  const auto behave = [=](const caf::unit_t& /*unused*/) -> typename inside::behavior_type {
    return {handlers..., [](detail::gateway_step& step) { step.run(); }};
  };
  // With no argument, CAF 0.17 dereferences a null pointer, and a hardened build aborts.
  const auto made = system.spawn<caf::hidden>(behave, caf::unit);
  const auto stop = std::stop_source{};
  made->attach_functor([stop] { stop.request_stop(); });
  const auto end = [whom = made.address()](const result<>& /*why*/) {
    run_as<caf::scheduled_actor>(whom, [](caf::scheduled_actor& self) { self.quit(); });
  };
  if (!node.after(duration::max(), end, stop.get_token())) {
    end({});
  }
  return made;
}

} // namespace

endpoint_actor actor_of(caf::actor_system& system, const endpoint& peer) {
  const auto made = system.spawn<endpoint_front, caf::hidden>(peer);
  peer.on_closed([whom = made.address()](const error& why) {
    const auto reason =
        detail::is_orderly(why) ? caf::error{} : make_error(caf::sec::runtime_error, why.message());
    run_as<endpoint_front>(whom, [reason](endpoint_front& self) { self.quit_when_idle(reason); });
  });
  return made;
}

stream_actor actor_of(caf::actor_system& system, const byte_stream& stream) {
  return system.spawn<stream_front, caf::hidden>(stream);
}

completion_queue_actor actor_of(caf::actor_system& system, const domain& node,
                                const completion_queue& queue) {
  return spawn_front<completion_queue_actor>(system, node, [queue](ask::completions& it) {
    queue.subscribe(std::move(it.target));
    return ask::answer<>{};
  });
}

unmap_queue_actor actor_of(caf::actor_system& system, const domain& node,
                           const unmap_queue& queue) {
  return spawn_front<unmap_queue_actor>(
      system, node,
      [queue](ask::watch& it) { return ask::answer<watch_id>{queue.watch(it.range, it.cookie)}; },
      [queue](ask::unwatch& it) {
        queue.unwatch(it.id);
        return ask::answer<>{};
      },
      [queue](ask::unmaps& it) {
        queue.subscribe(std::move(it.target));
        return ask::answer<>{};
      });
}

nic_actor actor_of(caf::actor_system& system, const domain& node, const nic& held) {
  return spawn_front<nic_actor>(
      system, node, [held](ask::info /*unused*/) { return ask::answer<nic_info>{held.info()}; });
}

} // namespace weft
