#include <string>
#include <utility>

#include "targets.hpp"

namespace weft::detail::c {
namespace {

std::uint64_t number_in(const endpoint_info& info, std::uint32_t what) {
  switch (what) {
    case WEFT_INFO_SESSION_ID: return info.session_id;
    case WEFT_INFO_RECONNECTS: return info.reconnects;
    case WEFT_INFO_AUTHENTICATED: return info.authenticated ? 1 : 0;
    case WEFT_INFO_ENCRYPTED: return info.encrypted ? 1 : 0;
    case WEFT_INFO_SEND_BACKLOG_BYTES: return info.send_backlog_bytes;
    case WEFT_INFO_RECEIVE_BACKLOG_BYTES: return info.receive_backlog_bytes;
    case WEFT_INFO_SHARD: return info.shard;
    default: reject("what", "is not a WEFT_INFO_ value for a number");
  }
}

std::string text_in(const endpoint_info& info, std::uint32_t what) {
  switch (what) {
    case WEFT_INFO_STATUS: return std::string{to_string(info.status)};
    case WEFT_INFO_TRANSPORT: return std::string{to_string(info.link)};
    case WEFT_INFO_PEER_NAME: return info.peer_name;
    case WEFT_INFO_PEER_ADDRESS: return to_string(info.peer_address);
    case WEFT_INFO_LAST_ERROR: return info.last_error ? info.last_error.message() : "";
    default: reject("what", "is not a WEFT_INFO_ value for a text");
  }
}

} // namespace
} // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_endpoint_copy(const weft_endpoint* endpoint, weft_endpoint** copy) {
  return create(copy, [&] { return open(endpoint).peer; });
}

weft_status weft_endpoint_free(weft_endpoint* endpoint) {
  if (is_handle(endpoint) && endpoint->is_lent) {
    return guarded([] { reject("endpoint", "is an entry's or a callback's, which weft frees"); });
  }
  return destroy(endpoint);
}

bool weft_endpoint_equal(const weft_endpoint* left, const weft_endpoint* right) {
  return is_handle(left) && is_handle(right) && left->peer == right->peer;
}

weft_status weft_endpoint_close(weft_endpoint* endpoint, uint64_t timeout_ns, weft_target done) {
  return guarded([&] {
    const auto target = completion_target{done};
    const auto peer = open(endpoint).peer;
    return target.start(peer.domain(), [&](const weft::completion& closed) -> weft::result<> {
      // on_closed runs its handler inside the call if the endpoint has closed, and a timer never
      // does.
      const auto report_later = [home = peer.domain(), closed] {
        return home.after({}, [closed](const weft::result<>& /*timer*/) { closed({}); });
      };
      if (closed && peer.status() == weft::endpoint_status::closed) {
        return report_later();
      }
      if (closed) {
        peer.on_closed([report_later, closed](const weft::error& /*cause*/) {
          if (!report_later()) {
            closed({}); // The runtime is ending.
          }
        });
      }
      peer.close(duration_of(timeout_ns));
      return {};
    });
  });
}

weft_status weft_endpoint_acknowledge_reset(weft_endpoint* endpoint) {
  return guarded([&] { open(endpoint).peer.acknowledge_reset(); });
}

weft_status weft_endpoint_pause(weft_endpoint* endpoint, bool paused) {
  return guarded([&] {
    const auto& peer = open(endpoint).peer;
    paused ? peer.pause_delivery() : peer.resume_delivery();
  });
}

weft_status weft_endpoint_drop_link(weft_endpoint* endpoint) {
  return guarded([&] { open(endpoint).peer.drop_link(); });
}

weft_status weft_endpoint_set_context(weft_endpoint* endpoint, void* context) {
  return guarded([&] { open(endpoint).peer.set_context(context); });
}

weft_status weft_endpoint_context(const weft_endpoint* endpoint, void** context) {
  return guarded([&] { required(context, "context") = open(endpoint).peer.context(); });
}

weft_status weft_endpoint_number(const weft_endpoint* endpoint, uint32_t what, uint64_t* number) {
  return guarded([&] { required(number, "number") = number_in(open(endpoint).peer.info(), what); });
}

weft_status weft_endpoint_text(const weft_endpoint* endpoint, uint32_t what, char* text,
                               size_t capacity) {
  return guarded(
      [&] { return copy_text(text_in(open(endpoint).peer.info(), what), text, capacity); });
}
