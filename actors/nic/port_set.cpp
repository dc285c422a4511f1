#include "actors/nic/port_set.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/protocol/handshake.hpp"

namespace weft::detail {

result<port_set> port_set::open(environment& world, const runtime_options& options) {
  auto opened = port_set{};
  auto reasons = std::string{};
  for (const auto kind : options.transports) {
    if (const auto ports = world.open_ports(kind, options)) {
      opened.usable_ |= handshake::bit_of(kind);
      opened.ports_.insert(opened.ports_.end(), ports->begin(), ports->end());
    } else {
      opened.unusable_.emplace(kind, ports.error());
      reasons += fmt::format("{}transport {} cannot be used: {}", reasons.empty() ? "" : ". And ",
                             to_string(kind), ports.error().message());
    }
  }
  if (opened.usable_ == 0) {
    return fail(errc::transport_unavailable, reasons);
  }
  return opened;
}

std::vector<std::shared_ptr<pinner>> port_set::devices() const {
  auto found = std::vector<std::shared_ptr<pinner>>{};
  for (const auto& each : ports_) {
    if (auto device = each->pinning_device(); device && std::ranges::count(found, device) == 0) {
      found.push_back(std::move(device));
    }
  }
  return found;
}

std::string port_set::why_not(transport kind) const {
  const auto reason = unusable_.find(kind);
  return reason == unusable_.end() ? "it is not allowed" : reason->second.message();
}

result<std::shared_ptr<port>> port_set::find(transport kind, const address& local) const {
  auto why = error{errc::unreachable, why_not(kind)};
  for (const auto& each : ports_) {
    if (each->kind() != kind) {
      continue;
    }
    const auto served = each->serves(local);
    if (served) {
      return each;
    }
    if (why.code() == errc::unreachable) { // One port that may yet recover is reason to hope.
      why = served.error();
    }
  }
  return failure{why};
}

result<std::shared_ptr<port>> port_set::find(const nic_options& wanted) const {
  for (const auto& each : ports_) {
    if ((wanted.kind == transport::none || wanted.kind == each->kind()) &&
        (wanted.device.empty() || wanted.device == each->name())) {
      return each;
    }
  }
  if (wanted.device.empty()) {
    return fail(errc::transport_unavailable,
                fmt::format("transport {} cannot be used: {}", to_string(wanted.kind),
                            why_not(wanted.kind)));
  }
  return fail(errc::invalid_argument,
              "no usable port is called '" + escaped(wanted.device) + "'; `weft info` lists them");
}

} // namespace weft::detail
