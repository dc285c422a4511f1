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
  void put_failed(std::shared_ptr<const message_number> put) override;
  void drop_link(const error& why) override;

  /// Runs a handler. False if it threw, which a rejected() then names.
  template <class Handler>
  [[nodiscard]] bool guarded(const Handler& handler) noexcept {
    return call_host(*counters_, handler, &thrown_);
  }

  [[nodiscard]] result<receive_buffer> allocate(std::size_t size) {
    return allocate_from(*budget_, size);
  }

  /// Whether a small request may be copied now. Only an endpoint that holds something is made to
  /// wait, so that one's hoard does not stop the others.
  [[nodiscard]] bool has_room_for_request(std::size_t size) {
    return size <= sizeof(parcel::inside_) || budget_->used_bytes() == 0 ||
           budget_->fits_or_wait(size, waker());
  }

  /// With `owner` null, it copies.
  void fill(parcel& empty, const_bytes bytes, const std::shared_ptr<void>& owner) {
    empty.size_ = bytes.size();
    if (!owner && bytes.size() <= empty.inside_.size()) {
      copy_bytes(empty.inside_.data(), bytes);
    } else {
      fill_large(empty, bytes, owner);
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

  /// Asks the host whether it wants this peer.
  [[nodiscard]] bool approve();

  void count_on(traffic_counters& counters) noexcept { traffic_ = &counters; }

private:
  [[nodiscard]] result<receive_buffer> allocate_from(memory_budget& budget, std::size_t size);
  void fill_large(parcel& empty, const_bytes bytes, const std::shared_ptr<void>& owner);
  void log(const endpoint_event& event) const;
  [[nodiscard]] std::size_t payload_offset() const noexcept;

  endpoint_state* owner_;
  domain_state* home_;
  std::size_t shard_;
  shard_counters* counters_;
  traffic_counters* traffic_;
  std::shared_ptr<memory_budget> budget_;
  /// Made for the first large reply. Apart, so that unread messages hold up none.
  std::shared_ptr<memory_budget> reply_budget_;
  receive_buffer* landed_ = nullptr; ///< Of the message being delivered, until it is handed over.
  std::string thrown_;               ///< By the last handler or supplier that threw.
  bool retained_ = false;            ///< Since the budget was last seen to have room.
};

} // namespace weft::detail
