#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>

#include <weft/call.hpp>

#include "runtime/session/call_window.hpp"
#include "runtime/shard/event_loop.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

class endpoint_state;
class session_state;

/// The calls that an endpoint's peer has made and its host has yet to answer. Shard thread only,
/// unless said otherwise.
///
/// Most are answered inside their handler, and those cost no allocation and no lock.
class call_table {
public:
  call_table(endpoint_state& endpoint, session_state& owner) noexcept;

  /// Runs the handler. An error is for the caller of the call. Without `keeper`, `bytes` are
  /// copied.
  [[nodiscard]] errc serve(const arrival& arrived, std::optional<std::uint64_t> timeout_ns,
                           const_bytes bytes, const std::shared_ptr<void>& keeper);

  /// Any thread. `owner` may be null.
  static void reply(request& asked, errc status, const_bytes bytes, std::shared_ptr<void> owner);

  /// Fails it if it is unanswered, and lets go of its endpoint. Any thread.
  static void drop(request& asked) noexcept;

  /// Any thread.
  [[nodiscard]] static std::stop_token stop_token(const request& asked);

  void abandon(message_number number);
  void end_session();
  [[nodiscard]] bool owes_replies();

private:
  /// A call's number among all of the endpoint's, so that a late reply finds no later session's.
  using call_id = std::uint64_t;

  static constexpr call_id no_call = ~call_id{0};

  /// Whether the host may be given another request. If not, delivery is woken when it may.
  [[nodiscard]] errc check_window();
  void reopen_window();
  [[nodiscard]] std::size_t open_count();
  /// For bytes that have to be kept: they are large, or the caller does not own the shard.
  static void reply_with_copy(endpoint_state& state, bool owns_shard, call_id id, errc status,
                              const_bytes bytes, std::shared_ptr<void> owner);
  void answer(call_id id, errc status, const_bytes bytes, std::shared_ptr<void> owner);
  /// False if the call has ended already.
  [[nodiscard]] bool close_open_call(call_id id, std::size_t reply_bytes);
  void note_handler_end(call_id id, bool is_open);
  [[nodiscard]] errc serve_copy(const arrival& arrived, std::optional<std::uint64_t> timeout_ns,
                                const_bytes bytes);
  static void stop(const std::map<call_id, std::stop_source>& ended);

  endpoint_state* endpoint_;
  session_state* owner_;
  /// The last request's reference, for the next, which then needs no locked instruction.
  /// A request is not one of its endpoint's holders, since a close waits for its reply anyway.
  std::shared_ptr<endpoint_state> spare_reference_;
  call_window window_;
  std::optional<timer> window_shut_; ///< Widens the window, unless a request ends first.
  call_id session_base_ = 0;
  call_id next_base_ = 0;
  errc in_handler_status_ = errc::none; ///< `would_block` until it is answered or dropped.
  std::atomic<call_id> in_handler_{no_call};
  std::atomic<bool> any_open_{false}; ///< Spares the mutex. It is set under it.
  std::mutex mutex_;
  std::map<call_id, std::stop_source> open_;
};

} // namespace weft::detail
