#pragma once

#include "runtime/matching/matcher.hpp"
#include "runtime/session/call_table.hpp"

namespace weft::detail {

/// Carries out what an endpoint's peer asks of this side: messages for posted receives, accesses to
/// regions, and calls. Shard thread only.
class responder final : public operation_target {
public:
  responder(endpoint_state& endpoint, session_state& owner) noexcept;

  errc serve(const arrival& small) override;
  result<target_buffer> find_target_buffer(const arrival& large, std::size_t size,
                                           bool peer_can_defer) override;
  bool defer(const arrival& large, std::size_t size) override;
  void serve_fetched(target_buffer& landed) override;
  errc serve_landed(const arrival& large, target_buffer& landed) override;
  errc take_rma_notification(const arrival& done) override;
  result<lent_region> lend(const remote_range& named) override;
  void forget(message_number message) override;
  void start_over_from(message_number message) override;
  void abandon(message_number request, errc why) override;
  void skip_call(message_id id, errc why) override;
  void note_clock(std::uint64_t reading, bool afresh) override;
  bool owes_replies() override { return calls_.owes_replies(); }

  [[nodiscard]] call_table& calls() noexcept { return calls_; }

private:
  [[nodiscard]] errc dispatch(const arrival& small, const operation_header& opened);
  [[nodiscard]] message_label label_of(const arrival& arrived, const operation_header& opened,
                                       std::size_t size) const;
  [[nodiscard]] errc match(const message_label& label, const_bytes payload);
  [[nodiscard]] errc keep_unexpected(const message_label& label, const_bytes payload);
  [[nodiscard]] errc put(const arrival& small, const operation_header& opened);
  [[nodiscard]] result<target_buffer> find_receive(const message_label& label, bool peer_can_defer);
  [[nodiscard]] errc get(const arrival& small, const operation_header& opened);
  [[nodiscard]] errc apply(const arrival& small, const operation_header& opened);

  /// Makes sure that the put can be reported, then writes `payload`, if given, and reports.
  [[nodiscard]] errc finish_put(message_number put, const operation_header& opened,
                                const scattered<mutable_bytes>& bytes, std::size_t size,
                                std::optional<const_bytes> payload);
  void count_remote_access();

  endpoint_state* endpoint_;
  session_state* owner_;
  matcher* receives_;
  call_table calls_;
};

} // namespace weft::detail
