#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <weft/event.hpp>

#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/session/host_gate.hpp"
#include "runtime/session/receive_memory.hpp"
#include "runtime/shard/call_host.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

/// Where an endpoint's session meets the host's code: handlers and suppliers (delivery.cpp), and
/// completions and events (completions.cpp). Nothing that they throw gets past it. For the shard's
/// owner.
class delivery final : public session_host, postponed {
public:
  delivery(endpoint_state& endpoint, session_state& owner);

  bool may_deliver(message_number /*next*/) override { return gate_.admits(); }
  errc deliver(message_id id, const_bytes body, receive_buffer* landed) override;
  loan_outcome deliver_in_place(message_id id, message_number number,
                                const borrowed_bytes& lent) override;
  result<receive_buffer> supply(message_id id, std::size_t size) override;
  result<receive_buffer> allocate_reply(std::size_t size) override {
    return memory_.allocate_reply(size);
  }
  void rejected(message_id id, errc why) override;
  void complete(operation ended, const result<>& outcome) override;
  void answered(operation& ended, const answer& given) override;
  void replied(callback<parcel>& done, bool wakes_caller, call_timing timing,
               const_bytes reply) override;
  void put_failed(message_number put) override;
  void drop_link(const error& why) override;

  /// For an operation that ends when its buffer is free, and whose frame is about to be logged.
  void prepare_to_release() { released_.make_room(); }
  /// Completes it at the end of the turn. The caller fills it in at once.
  [[nodiscard]] operation& release() noexcept;

  /// A transfer that has a notification has entered the session.
  void expect_notification() noexcept { ++notifications_owed_; }

  /// Whether one may yet have to be sent, so that the session cannot finish.
  [[nodiscard]] bool owes_notifications() const noexcept { return notifications_owed_ != 0; }

  /// The session has ended, and the next one must not get them.
  void drop_notifications() noexcept { notifications_owed_ = 0; }

  void emit(endpoint_event event);
  /// Asks the host whether it wants this peer.
  [[nodiscard]] bool approve();
  /// Runs every completion that is waiting. The shard is not borrowed.
  void catch_up();

  /// The endpoint has ended, and any thread may destroy it from now on.
  void let_go_of_shard() noexcept {
    unlink();
    gate_.unschedule();
  }

  /// Runs a handler. False if it threw, which a rejected() then names.
  template <class Handler>
  [[nodiscard]] bool guarded(host_code code, const Handler& handler) noexcept {
    return call_host(*counters_, handler, &thrown_, code);
  }

  [[nodiscard]] host_gate& gate() noexcept { return gate_; }
  [[nodiscard]] receive_memory& memory() noexcept { return memory_; }
  /// Has the endpoint look again at what waits. Any thread may call it.
  [[nodiscard]] const std::function<void()>& waker() const noexcept { return waker_; }
  [[nodiscard]] const handler_table& handlers() { return domain_->handlers(shard_); }

  /// Handlers are lent a handle, which keeps the endpoint, only while its actor lives.
  void hold_handle(bool held);
  void begin_session();

  // For weft::message.
  [[nodiscard]] payload retain(const_bytes body);
  [[nodiscard]] loan borrow(const_bytes body);
  /// Whether retained payloads have used up the budget. If so, their release wakes the endpoint.
  [[nodiscard]] bool over_budget(bool is_delivering = false);

  /// Whether fill() needs no owner for that many bytes.
  [[nodiscard]] static constexpr bool fits_in_parcel(std::size_t size) noexcept {
    return size <= sizeof(parcel::inside_);
  }
  /// With `owner` null, it copies bytes that fit in the parcel itself.
  static void fill(parcel& empty, const_bytes bytes, const std::shared_ptr<void>& owner) noexcept {
    empty.size_ = bytes.size();
    if (owner) {
      empty.outside_ = {owner, bytes.data()};
    } else {
      copy_bytes(empty.inside_.data(), bytes);
    }
  }

  void count_on(traffic_counters& counters) noexcept { traffic_ = &counters; }
  void count_received(operation_kind kind, std::size_t size) noexcept {
    traffic_->operations[kind].received.add();
    traffic_->operations[kind].received_bytes.add(size);
  }
  void count_answer(operation_kind kind, std::size_t size) noexcept {
    traffic_->operations[kind].sent_bytes.add(size);
  }

private:
  /// How an operation has ended.
  struct ending {
    error failure{};
    std::uint64_t found = 0; ///< By an atomic.
    parcel* reply = nullptr;
  };

  /// The reply is the caller's own memory from here on, and is charged to no budget.
  [[nodiscard]] static result<parcel> as_reply(const_bytes bytes,
                                               const std::shared_ptr<void>& owner) noexcept;
  void count_call(const call_timing& timing, call_outcome outcome) noexcept;
  /// Reports now, or else when the gate allows.
  void finish(operation& ended, const ending& how);
  void hold(operation& ended, const ending& how);
  void notify(operation& ended, bool succeeded);
  void report(operation& ended, const ending& how);
  void run_postponed() override;
  void log(const endpoint_event& event) const;

  endpoint_state* endpoint_;
  session_state* owner_;
  domain_state* domain_;
  std::size_t shard_;
  shard_counters* counters_;
  traffic_counters* traffic_;
  std::function<void()> waker_;
  host_gate gate_;
  receive_memory memory_;
  fifo<operation> released_;
  endpoint self_;                    ///< Not counted as a holder.
  receive_buffer* landed_ = nullptr; ///< Of the message being delivered, until it is handed over.
  const borrowed_bytes* lent_ =
      nullptr; ///< Of the message being delivered, if it is read in place.
  std::shared_ptr<loan_state> borrowed_; ///< The same, once its handler has borrowed it.
  std::size_t notifications_owed_ = 0;
  std::string thrown_;    ///< By the last handler or supplier that threw.
  bool retained_ = false; ///< Since the budget was last seen to have room.
};

} // namespace weft::detail
