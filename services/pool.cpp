#include <weft/pool.hpp>

#include <utility>

#include "services/pool_state.hpp"

namespace weft {

std::string_view to_string(member_status status) noexcept {
  switch (status) {
    case member_status::ready: return "ready";
    case member_status::connecting: return "connecting";
    case member_status::draining: return "draining";
    case member_status::stalled: return "stalled";
    case member_status::ejected: return "ejected";
  }
  return "unknown";
}

pool::pool(std::shared_ptr<detail::pool_state> state) noexcept : state_{std::move(state)} {}

result<pool> pool::open(const domain& node, const std::vector<std::string>& servers,
                        const pool_options& options) {
  const auto* const mistake = options.timeout <= duration{} ? "timeout must be above 0"
                              : options.resolve_interval <= duration{}
                                  ? "resolve_interval must be above 0"
                              : !(options.retry_share >= 0) ? "retry_share must be 0 or more"
                              : options.max_calls == 0      ? "max_calls must be above 0"
                                                            : nullptr;
  if (mistake != nullptr) {
    return tl::unexpected{error{errc::invalid_argument, std::string{"a pool's "} + mistake}};
  }
  const auto state = std::make_shared<detail::pool_state>(node, options);
  return state->set_servers(servers).and_then([&] { return state->schedule_check(); }).map([&] {
    return pool{state};
  });
}

result<> pool::set_servers(const std::vector<std::string>& servers) const {
  return state_->set_servers(servers);
}

async<parcel> pool::call(message_id id, buffer<const std::byte> request,
                         const operation_options& options, idempotence repeats) const {
  auto start = [state = state_, id, request = std::move(request), repeats](
                   callback<parcel> done, const operation_options& chosen) {
    return state->call(id, request, repeats, std::move(done), chosen);
  };
  return {state_->home(), std::move(start), options};
}

async<endpoint> pool::pick(const operation_options& options) const {
  const auto start = [state = state_](const callback<endpoint>& done,
                                      const operation_options& chosen) {
    return state->pick(done, chosen);
  };
  return {state_->home(), start, options};
}

std::vector<member_report> pool::members() const {
  return state_->report();
}

} // namespace weft
