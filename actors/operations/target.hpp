#pragma once

#include "actors/operations/call_desk.hpp"
#include "actors/operations/matcher.hpp"

namespace weft::detail {

/// Carries out what an endpoint's peer asks of this side: messages for posted receives, accesses to
/// regions, and calls. Shard thread only.
class target final : public operation_target {
public:
  explicit target(endpoint_state& owner) noexcept : owner_{&owner}, calls_{owner} {}

  errc serve(const arrival& small) override;
  result<landing> find_landing(const arrival& large, std::size_t size) override;
  errc serve_landed(const arrival& large, landing& landed) override;
  errc take_notice(const arrival& done) override;
  result<lent_region> lend(const remote_range& named) override;
  void forget_waiting() override;
  void abandon(message_number request) override { calls_.abandon(request); }
  bool owes_replies() override { return calls_.owes_replies(); }

  [[nodiscard]] call_desk& calls() noexcept { return calls_; }

private:
  [[nodiscard]] errc dispatch(const arrival& small, const envelope& opened);
  [[nodiscard]] message_label label_of(const arrival& arrived, const envelope& opened,
                                       std::size_t size) const;
  [[nodiscard]] errc match(const message_label& label, const_bytes payload);
  [[nodiscard]] result<landing> find_receive(const message_label& label);
  [[nodiscard]] errc get(const arrival& small, const envelope& opened);
  [[nodiscard]] errc apply(const arrival& small, const envelope& opened);

  /// Makes sure that the put can be reported, then writes `payload`, if given, and reports.
  [[nodiscard]] errc finish_put(const envelope& opened, const scattered<mutable_bytes>& bytes,
                                std::size_t size, std::optional<const_bytes> payload);
  void count_remote_access();

  endpoint_state* owner_;
  call_desk calls_;
};

} // namespace weft::detail
