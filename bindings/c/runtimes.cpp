#include <utility>

#include "targets.hpp"

namespace weft::detail::c {
namespace {

shard shard_of(weft_runtime* given, std::size_t index) {
  if (index >= open(given).node.shard_count()) {
    reject("shard", "must be below the option shards");
  }
  return given->node.shard(index);
}

} // namespace
} // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_runtime_start(const weft_config* config, weft_runtime** runtime) {
  return create(runtime, [&] {
    return weft::runtime::start(config == nullptr ? weft::runtime_options{} : open(config).options)
        .value();
  });
}

weft_status weft_runtime_free(weft_runtime* runtime) {
  return destroy(runtime);
}

weft_status weft_runtime_drain(weft_runtime* runtime, uint64_t timeout_ns, weft_target done) {
  return guarded([&] {
    const auto target = completion_target{done};
    const auto& node = open(runtime).node;
    return target.start(node, [&](weft::completion drained) {
      node.drain(duration_of(timeout_ns), std::move(drained));
      return weft::result<>{};
    });
  });
}

weft_status weft_runtime_reload_credentials(weft_runtime* runtime) {
  return guarded([&] { return open(runtime).node.reload_credentials(); });
}

weft_status weft_on_message(weft_runtime* runtime, uint16_t id, weft_target target) {
  return guarded(
      [&] { open(runtime).node.on_message(weft::message_id{id}, message_handler_for(target)); });
}

weft_status weft_on_call(weft_runtime* runtime, uint16_t id, weft_target target) {
  return guarded(
      [&] { open(runtime).node.on_call(weft::message_id{id}, call_handler_for(target)); });
}

weft_status weft_on_event(weft_runtime* runtime, weft_target target) {
  return guarded([&] { open(runtime).node.on_event(event_handler_for(target)); });
}

weft_status weft_on_accept(weft_runtime* runtime, weft_accept_callback callback, void* context) {
  return guarded([&] {
    open(runtime).node.on_accept([callback, context](const weft::endpoint& peer) {
      auto lent = weft_endpoint{{}, peer, true};
      return callback == nullptr || callback(context, &lent);
    });
  });
}

weft_status weft_listen(weft_runtime* runtime, const char* address, char* bound, size_t capacity) {
  return guarded([&] {
    if (bound != nullptr && capacity < WEFT_ADDRESS_BYTES) {
      reject("capacity", "must be at least WEFT_ADDRESS_BYTES");
    }
    const auto where = open(runtime).node.listen(text_of(address, "address")).value();
    return bound == nullptr ? weft::result<>{} : copy_text(to_string(where), bound, capacity);
  });
}

weft_status weft_stop_listening(weft_runtime* runtime, const char* bound) {
  return guarded([&] {
    return open(runtime).node.stop_listening(weft::address::parse(text_of(bound, "bound")).value());
  });
}

weft_status weft_connect(weft_runtime* runtime, const char* address, const weft_option* options,
                         weft_endpoint** endpoint) {
  return create(endpoint, [&] {
    return open(runtime)
        .node.connect(text_of(address, "address"), read_connect_options(options))
        .value();
  });
}

weft_status weft_shard_turn(weft_runtime* runtime, size_t shard, uint64_t timeout_ns,
                            bool* worked) {
  return guarded([&] {
    const auto turned = shard_of(runtime, shard);
    const bool was_busy = timeout_ns == 0 ? turned.poll() : turned.wait(duration_of(timeout_ns));
    if (worked != nullptr) {
      *worked = was_busy;
    }
  });
}

weft_status weft_shard_descriptor(weft_runtime* runtime, size_t shard, int* descriptor) {
  return guarded(
      [&] { required(descriptor, "descriptor") = shard_of(runtime, shard).descriptor(); });
}

weft_status weft_shard_arm(weft_runtime* runtime, size_t shard) {
  return guarded([&]() -> weft::result<> {
    if (shard_of(runtime, shard).arm()) {
      return {};
    }
    return tl::unexpected{weft::error{weft::errc::busy, "the shard has work: turn it first"}};
  });
}
