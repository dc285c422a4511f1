#pragma once

#include <functional>
#include <memory>

#include <weft/event.hpp>

#include "actors/domain_state.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

class endpoint_state;

/// Where an endpoint's session meets the host's code: handlers, suppliers, completions and events.
/// Nothing that they throw gets past it. Shard thread only.
class delivery final : public session_host {
public:
  delivery(endpoint_state& owner, domain_state& home, std::size_t shard);
  ~delivery() override;

  errc deliver(message_id id, const_bytes body, receive_buffer* landed) override;
  result<receive_buffer> supply(message_id id, std::size_t size) override;
  result<receive_buffer> allocate_reply(std::size_t size) override;
  void rejected(message_id id, errc why) override;
  void complete(operation ended, const result<>& outcome) override;
  void answered(operation& ended, const answer& given) override;
  void replied(const callback<parcel>& done, const_bytes reply) override;
  void put_failed(message_number put) override;
  void drop_link(const error& why) override;

  /// Runs a handler. False if it threw, which a rejected() then names.
  template <class Handler>
  [[nodiscard]] bool guarded(const Handler& handler) noexcept {
    return call_host(*counters_, handler, &thrown_);
  }

  /// With headroom, so that message::retain can hand it over.
  [[nodiscard]] result<receive_buffer> allocate(std::size_t size) {
    return allocate_from(*budget_, size, payload_offset(), 0);
  }

  /// `kept_beside` is what the matcher's tables take for it.
  [[nodiscard]] result<receive_buffer> allocate_unexpected(std::size_t size,
                                                           std::size_t kept_beside) {
    return allocate_from(*budget_, size, 0, kept_beside);
  }

  [[nodiscard]] memory_budget& budget() const noexcept { return *budget_; }

  /// Whether a small request may be copied now. Only an endpoint that holds something is made to
  /// wait, so that one's hoard does not stop the others.
  [[nodiscard]] bool has_room_for_request(std::size_t size) {
    if (budget_->used_bytes() == 0 || budget_->fits_or_wait(size, waker())) {
      return true;
    }
    budget_->wake_when_empty(waker());
    return false;
  }

  /// What is left of the last session, which the host may never take, stops counting against this
  /// endpoint. It still counts against the total.
  void begin_session();

  /// Whether fill() needs no owner for that many bytes.
  [[nodiscard]] static constexpr bool fits_in_parcel(std::size_t size) noexcept {
    return size <= sizeof(parcel::inside_);
  }

  /// A copy that is charged to the receive budget. Null if there is no memory.
  [[nodiscard]] std::shared_ptr<std::byte> copy_request(const_bytes bytes) noexcept;

  /// With `owner` null, it copies bytes that fit in the parcel itself.
  static void fill(parcel& empty, const_bytes bytes, const std::shared_ptr<void>& owner) noexcept {
    empty.size_ = bytes.size();
    if (owner) {
      empty.outside_ = {owner, bytes.data()};
    } else {
      copy_bytes(empty.inside_.data(), bytes);
    }
  }

  void count_received(operation_kind kind, std::size_t size) noexcept {
    traffic_->operations[kind].received.add();
    traffic_->operations[kind].received_bytes.add(size);
  }
  void count_answer(operation_kind kind, std::size_t size) noexcept {
    traffic_->operations[kind].sent_bytes.add(size);
  }

  /// Has the endpoint look again at what waits, from any thread.
  [[nodiscard]] std::function<void()> waker() const;

  /// For message::retain.
  [[nodiscard]] payload retain(const_bytes body);

  /// Whether retained payloads have used up the budget. If so, their release wakes the endpoint.
  [[nodiscard]] bool over_budget();

  void emit(endpoint_event event);

  /// Whether the event that is being emitted is the endpoint's first.
  [[nodiscard]] bool is_first_event() const noexcept { return events_ == 1; }

  /// Asks the host whether it wants this peer.
  [[nodiscard]] bool approve();

  void count_on(traffic_counters& counters) noexcept { traffic_ = &counters; }

private:
  [[nodiscard]] result<receive_buffer> allocate_from(memory_budget& budget, std::size_t size,
                                                     std::size_t headroom, std::size_t kept_beside);
  /// The reply is the caller's own memory from here on, and is charged to no budget.
  [[nodiscard]] static result<parcel> as_reply(const_bytes bytes,
                                               const std::shared_ptr<void>& owner) noexcept;
  void log(const endpoint_event& event) const;
  [[nodiscard]] std::size_t payload_offset() const noexcept;

  endpoint_state* owner_;
  domain_state* home_;
  std::size_t shard_;
  shard_counters* counters_;
  traffic_counters* traffic_;
  std::shared_ptr<memory_budget> budget_;
  /// For large replies while they land. Apart, so that unread messages hold up none.
  std::shared_ptr<memory_budget> reply_budget_;
  receive_buffer* landed_ = nullptr; ///< Of the message being delivered, until it is handed over.
  std::string thrown_;               ///< By the last handler or supplier that threw.
  std::uint64_t events_ = 0;
  bool retained_ = false; ///< Since the budget was last seen to have room.
};

} // namespace weft::detail
