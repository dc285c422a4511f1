#include <optional>
#include <utility>

#include "targets.hpp"

namespace weft::detail::c {
namespace {

std::optional<tag_pattern> pattern_of(const weft_tag_pattern* pattern) noexcept {
  return pattern == nullptr ? std::nullopt
                            : std::optional{tag_pattern{pattern->tag, pattern->ignore}};
}

/// Gives `use` the endpoint, or without one the domain. The two have the same matching functions.
template <class Use>
auto with_matcher(weft_runtime* node, weft_endpoint* source, const Use& use) {
  const domain& home = open(node).node;
  return source == nullptr ? use(home) : use(open(source).peer);
}

template <class Find>
weft_status find_message(weft_entry** found, std::uint32_t kind, const Find& find) {
  return guarded([&] {
    required(found, "found") = nullptr;
    auto made = std::make_unique<entry>(kind, nullptr);
    if (auto next = find()) {
      made->describe(std::move(*next));
      made->is_the_hosts = true;
      *found = made.release();
    }
  });
}

} // namespace
} // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_send(weft_endpoint* endpoint, uint16_t id, const void* bytes, size_t size,
                      const weft_option* options, weft_target done) {
  return guarded([&] {
    const auto target = completion_target{done};
    const auto how = read_operation_options(options);
    const auto& peer = open(endpoint).peer;
    if (done.kind == WEFT_TO_NOBODY && !how.waits_for_room) {
      return peer.send(weft::message_id{id}, source_of(bytes, size), {}, how.options);
    }
    return target.start(peer.deliver(weft::message_id{id}, source_of(bytes, size), how.options),
                        how);
  });
}

weft_status weft_call(weft_endpoint* endpoint, uint16_t id, const void* bytes, size_t size,
                      const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.call(weft::message_id{id}, source_of(bytes, size), how);
  });
}

weft_status weft_post(weft_endpoint* endpoint, const void* bytes, size_t size,
                      const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    return open(endpoint).peer.post(target.source(bytes, size), how);
  });
}

weft_status weft_send_tagged(weft_endpoint* endpoint, uint64_t tag, const void* bytes, size_t size,
                             const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    return open(endpoint).peer.send_tagged(tag, target.source(bytes, size), how);
  });
}

weft_status weft_receive(weft_runtime* runtime, weft_endpoint* source,
                         const weft_tag_pattern* pattern, void* buffer, size_t capacity,
                         const weft_option* options, weft_target done) {
  const auto describe = [&](const auto& target, const auto& how) {
    target.require_listener();
    return with_matcher(runtime, source, [&](const auto& matcher) {
      const auto wanted = pattern_of(pattern);
      return wanted ? matcher.receive_tagged(*wanted, buffer_of(buffer, capacity), how)
                    : matcher.receive(buffer_of(buffer, capacity), how);
    });
  };
  return run_operation(options, done, describe, buffer);
}

weft_status weft_probe(weft_runtime* runtime, weft_endpoint* source,
                       const weft_tag_pattern* pattern, weft_entry** found) {
  return find_message(found, WEFT_ENTRY_COMPLETION, [&] {
    return with_matcher(runtime, source,
                        [&](const auto& matcher) { return matcher.probe(pattern_of(pattern)); });
  });
}

weft_status weft_claim(weft_runtime* runtime, weft_endpoint* source,
                       const weft_tag_pattern* pattern, weft_entry** found) {
  return find_message(found, WEFT_ENTRY_CLAIM, [&] {
    return with_matcher(runtime, source,
                        [&](const auto& matcher) { return matcher.claim(pattern_of(pattern)); });
  });
}

weft_status weft_receive_claimed(weft_entry* claim, void* buffer, size_t capacity,
                                 const weft_option* options, weft_target done) {
  const auto describe = [&](const auto& target, const auto& how) {
    target.require_listener();
    return entry::of(claim, WEFT_ENTRY_CLAIM).claim().receive(buffer_of(buffer, capacity), how);
  };
  return run_operation(options, done, describe, buffer);
}

weft_status weft_flush(weft_endpoint* endpoint, const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.flush(how);
  });
}

weft_status weft_when_writable(weft_endpoint* endpoint, const weft_option* options,
                               weft_target done) {
  return guarded([&] {
    const auto target = completion_target{done};
    target.require_listener();
    const auto how = read_operation_options(options);
    const auto& peer = open(endpoint).peer;
    return target.start(peer.domain(), [&](weft::completion writable) {
      return peer.when_writable(std::move(writable), how.options);
    });
  });
}
