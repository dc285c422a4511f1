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
  [[nodiscard]] errc serve(const arrival& arrived, const operation_header& opened,
                           const_bytes bytes, const std::shared_ptr<void>& keeper);

  /// Counts a call that no handler has got.
  void count_unserved(message_id id, call_outcome outcome);

  /// Any thread. `owner` may be null.
  static void reply(request& asked, errc status, const_bytes bytes, std::shared_ptr<void> owner);

  /// Fails it if it is unanswered, and lets go of its endpoint. Any thread.
  static void drop(request& asked) noexcept;

  // Any thread.
  [[nodiscard]] static std::stop_token stop_token(const request& asked);
  [[nodiscard]] static result<endpoint> hold_open(const request& asked);

  void abandon(message_number number, call_outcome outcome);
  void end_session();
  [[nodiscard]] bool owes_replies();

private:
  /// A call's number among all of the endpoint's, so that a late reply finds no later session's.
  using call_id = std::uint64_t;

  static constexpr call_id no_call = ~call_id{0};

  /// What is needed to count a call when it ends.
  struct served_call {
    call_timing timing{};
    time_point deadline = never;
  };

  struct open_call {
    std::stop_source stop;
    served_call served;
    bool lasts = false; ///< It takes no place in the window.
  };

  using open_calls = std::map<call_id, open_call>;

  /// Whether the host may be given another request. If not, delivery is woken when it may.
  [[nodiscard]] errc check_window();
  void reopen_window();
  /// Those that take a place in the window.
  [[nodiscard]] std::size_t held_count();
  /// Null if the call has ended. Under the mutex.
  [[nodiscard]] open_call* find_open(const request& asked);
  [[nodiscard]] open_calls::node_type take_open(call_id id);
  [[nodiscard]] time_point deadline_of(std::uint64_t immediate, time_point now) const noexcept;
  void count(const served_call& call, call_outcome outcome) noexcept;
  [[nodiscard]] errc refuse_late(const arrival& arrived);
  /// For bytes that have to be kept: they are large, or the caller does not own the shard.
  static void reply_with_copy(endpoint_state& state, bool owns_shard, call_id id, errc status,
                              const_bytes bytes, std::shared_ptr<void> owner);
  void answer(call_id id, errc status, const_bytes bytes, std::shared_ptr<void> owner);
  /// Empty if the call has ended already.
  [[nodiscard]] std::optional<served_call> close_open_call(call_id id, std::size_t reply_bytes);
  void note_handler_end(call_id id, bool is_open);
  [[nodiscard]] errc serve_copy(const arrival& arrived, const operation_header& opened,
                                const_bytes bytes);

  endpoint_state* endpoint_;
  session_state* owner_;
  method_table* methods_;
  /// The last request's reference, for the next, which then needs no locked instruction.
  /// A request is not one of its endpoint's holders, since a close waits for its reply anyway.
  std::shared_ptr<endpoint_state> spare_reference_;
  call_window window_;
  std::optional<timer> window_shut_; ///< Widens the window, unless a request ends first.
  call_id session_base_ = 0;
  call_id next_base_ = 0;
  errc in_handler_status_ = errc::none; ///< `would_block` until it is answered or dropped.
  served_call in_handler_call_;
  std::atomic<call_id> in_handler_{no_call};
  std::atomic<bool> any_open_{false}; ///< Spares the mutex. It is set under it.
  std::mutex mutex_;
  open_calls open_;
  std::size_t lasting_ = 0; ///< Of those.
};

} // namespace weft::detail
