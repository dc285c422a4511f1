#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <weft/async.hpp>
#include <weft/method.hpp>

namespace weft {

namespace detail {
class pool_state;
} // namespace detail

struct pool_options {
  /// For each server. The pool sets `continue_after_reset` and `keep_dialling` itself.
  connect_options connect{};
  /// For a call that has no time-out of its own. It covers all of the call's tries.
  duration timeout = std::chrono::seconds{30};
  /// Names are looked up this often, and within a second of a server's loss.
  duration resolve_interval = std::chrono::seconds{10};
  /// The retry budget: each call earns this share of a retry, and each second ten more.
  double retry_share = 0.2;
  /// The budget that the pool starts with, and the most that it saves up. 0 turns retries off.
  std::size_t max_saved_retries = 1000;
  /// A call is made again at most this often after `outcome_unknown`, in case it is what kills.
  std::size_t max_repeats = 4;
  /// Past this many calls under way, a call says `would_block`.
  std::size_t max_calls = 65536;
};

enum class member_status : std::uint8_t {
  ready = 0,
  connecting = 1, ///< It has no link.
  draining = 2,
  stalled = 3, ///< It has taken nothing for a second.
  ejected = 4, ///< Three calls in a row timed out, threw or had no handler. It is used last.
};

[[nodiscard]] std::string_view to_string(member_status status) noexcept;

struct member_report {
  address where{};
  member_status status = member_status::connecting;
  std::size_t calls_under_way = 0;
  std::uint64_t calls = 0; ///< Tries that it has been given.
  endpoint peer{};
};

/// Spreads calls over servers that are all alike, and carries them past a server's restart.
///
///     auto servers = weft::pool::open(node, {"store.internal:7400"}).value();
///     auto value = weft::call(servers, get, key, {.timeout = 1s}).wait();
///
/// A call goes to the ready server with the fewest under way, or waits for one. It is tried again,
/// within the budget and its deadline, if it ended as `not_sent`. An idempotent one is also tried
/// again after `outcome_unknown`, and is taken back from a server that stalls.
///
/// Copies name the same pool, and any thread may use them. Its endpoints close once the last copy
/// and the last call are gone.
class pool {
public:
  /// Each of `servers` is `host:port`. A name stands for all of its addresses, as those change;
  /// while its look-up fails, the last ones stay.
  [[nodiscard]] static result<pool> open(const domain& node,
                                         const std::vector<std::string>& servers,
                                         const pool_options& options = {});

  /// For servers that the host finds by itself. Calls under way to one that is dropped go on.
  [[nodiscard]] result<> set_servers(const std::vector<std::string>& servers) const;

  /// As endpoint::call. With `fail_fast` it does not wait for a server, once each has been dialled.
  [[nodiscard]] async<parcel> call(message_id id, buffer<const std::byte> request,
                                   const operation_options& options = {},
                                   idempotence repeats = idempotence::none) const;

  /// The server that a call would go to now, for a stream or a message.
  [[nodiscard]] async<endpoint> pick(const operation_options& options = {}) const;

  [[nodiscard]] std::vector<member_report> members() const;

private:
  explicit pool(std::shared_ptr<detail::pool_state> state) noexcept;

  std::shared_ptr<detail::pool_state> state_;
};

/// A typed call through a pool.
template <class Request, class Reply, std::convertible_to<Request> Value = Request>
async<Reply> call(const pool& servers, const method<Request, Reply>& called, Value&& request,
                  const operation_options& options = {}) {
  auto raw =
      servers.call(called.id, detail::encode<Request>(std::forward<Value>(request)).detached(),
                   options, called.repeats);
  raw.options().method_name = called.name;
  return std::move(raw).and_then([name = called.name](const parcel& reply) {
    return detail::decode<Reply>(reply.bytes(), "reply", name);
  });
}

} // namespace weft
