#include "runtime/domain/port_set.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/protocol/handshake.hpp"

namespace weft::detail {

error port_set::why_none(const port_survey& survey) {
  auto reasons = std::string{};
  for (const auto& [kind, why] : survey.unusable) {
    reasons += fmt::format("{}transport {} cannot be used: {}", reasons.empty() ? "" : ". And ",
                           to_string(kind), why.message());
  }
  return {errc::transport_unavailable, reasons};
}

void port_set::explain(std::map<transport, error> unusable) {
  const auto lock = std::scoped_lock{mutex_};
  unusable_ = std::move(unusable);
}

void port_set::add(const std::shared_ptr<port>& added) {
  const auto lock = std::scoped_lock{mutex_};
  if (std::ranges::count(ports_, added) == 0) {
    ports_.push_back(added);
  }
}

port_set::list port_set::take_all() {
  const auto lock = std::scoped_lock{mutex_};
  return std::exchange(ports_, {});
}

std::size_t port_set::rails() const {
  std::size_t total = 0;
  for (const auto& each : of_kind(transport::verbs)) {
    total += each->rails();
  }
  return std::min(total, max_rails);
}

std::uint32_t port_set::usable() const {
  const auto lock = std::scoped_lock{mutex_};
  std::uint32_t kinds = 0;
  for (const auto& each : ports_) {
    kinds |= handshake::bit_of(each->kind());
  }
  return kinds;
}

port_set::list port_set::of_kind(transport kind) const {
  const auto lock = std::scoped_lock{mutex_};
  auto found = list{};
  std::ranges::copy_if(ports_, std::back_inserter(found),
                       [kind](const auto& each) { return each->kind() == kind; });
  return found;
}

std::string port_set::why_not(transport kind) const {
  const auto lock = std::scoped_lock{mutex_};
  const auto reason = unusable_.find(kind);
  return reason == unusable_.end() ? "it is not allowed" : reason->second.message();
}

result<port_set::list> port_set::find(transport kind, const address& local) const {
  auto why = error{errc::unreachable, why_not(kind)};
  auto found = list{};
  for (const auto& each : of_kind(kind)) {
    if (const auto served = each->serves(local)) {
      found.push_back(each);
      if (!each->is_striped()) {
        break;
      }
    } else if (why.code() == errc::unreachable) {
      why = served.error(); // One port that may yet recover is reason to hope.
    }
  }
  return found.empty() ? failure{why} : result<list>{found};
}

result<std::shared_ptr<port>> port_set::find(const nic_options& wanted) const {
  for (const auto kind : wanted.kind == transport::none ? order_ : std::vector{wanted.kind}) {
    for (const auto& each : of_kind(kind)) {
      if (wanted.device.empty() || wanted.device == each->name()) {
        return each;
      }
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
