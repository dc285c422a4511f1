#include <algorithm>

#include "base/inlining.hpp"
#include "transport/verbs/rdma_nic.hpp"
#include "transport/verbs/verbs_setup.hpp"

namespace weft::detail {
namespace {

/// Puts queue pairs in groups that share a receive queue, and polls those for all of its links.
class verbs_nic final : public rdma_nic {
public:
  verbs_nic(std::shared_ptr<rdma_port> source, domain_memory memory) noexcept
      : rdma_nic{std::move(source)}, memory_{std::move(memory)} {}

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    return prepare(request.local).map([&](const route& way) {
      groups_ = groups_ ? groups_ : std::make_shared<queue_groups>(channel());
      return make_verbs_setup({groups_, way, request.loan}, request, memory_);
    });
  }

  [[WEFT_FLATTEN]] result<bool> poll() override {
    auto active = false;
    // By index, since a member's owner may make a queue pair, and with that add or drop groups. It
    // drops none that is waking its members.
    for (std::size_t index = 0; index < groups().size(); ++index) {
      auto& group = *groups()[index];
      auto collected = group.collect();
      if (!collected) {
        return collected;
      }
      active = group.wake_members() || *collected || active;
    }
    return active;
  }

  result<> arm() override {
    auto armed = result<>{};
    for (const auto& group : groups()) {
      armed = armed.and_then([&] { return group->completions().arm(); });
    }
    return armed;
  }

private:
  [[nodiscard]] std::span<const std::shared_ptr<queue_group>> groups() const noexcept {
    return groups_ ? groups_->all() : std::span<const std::shared_ptr<queue_group>>{};
  }

  result<> fail_queue_pair(std::uint32_t number) override {
    for (const auto& group : groups()) {
      if (const auto found = group->members().find(number); found != group->members().end()) {
        found->second->fail_with("the device reported a fault of the queue pair");
        channel()->expect_input();
      }
    }
    return {};
  }

  [[nodiscard]] bool routes_hold() const override {
    return std::ranges::all_of(groups(), [](const auto& group) {
      return std::ranges::all_of(group->members(), [&](const auto& each) {
        return each.second->way().holds(group->owner());
      });
    });
  }

  domain_memory memory_;
  std::shared_ptr<queue_groups> groups_; ///< Null before the first link.
};

} // namespace

std::unique_ptr<link_source> make_verbs_nic(std::shared_ptr<rdma_port> source,
                                            const domain_memory& memory) {
  return std::make_unique<verbs_nic>(std::move(source), memory);
}

} // namespace weft::detail
