#include <algorithm>

#include "base/inlining.hpp"
#include "transport/verbs/rdma_nic.hpp"
#include "transport/verbs/verbs_setup.hpp"

namespace weft::detail {
namespace {

// Groups grow with the number of peers, so that a NIC with few pins little.
constexpr std::size_t min_srq_shares = 16;
constexpr std::size_t max_srq_shares = 256;

/// Puts queue pairs in groups that share a receive queue, and polls those for all of its links.
class verbs_nic final : public rdma_nic {
public:
  verbs_nic(std::shared_ptr<rdma_port> source, domain_memory memory) noexcept
      : rdma_nic{std::move(source)}, memory_{std::move(memory)} {}

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    return prepare(request.local)
        .and_then([&](const route& way) {
          return find_srq_share().and_then([&](auto group) {
            return queue_pair::create(std::move(group), way, request.loan, request.encrypted);
          });
        })
        .map([&](std::unique_ptr<queue_pair> pair) {
          return make_verbs_setup(std::move(pair), request, memory_);
        });
  }

  [[WEFT_FLATTEN]] result<bool> poll() override {
    auto active = false;
    for (const auto& group : groups_) {
      auto collected = group->collect();
      if (!collected) {
        return collected;
      }
      active = group->wake_members() || *collected || active;
    }
    return active;
  }

  result<> arm() override {
    auto armed = result<>{};
    for (const auto& group : groups_) {
      armed = armed.and_then([&] { return group->completions().arm(); });
    }
    return armed;
  }

private:
  result<std::shared_ptr<queue_group>> find_srq_share() {
    std::erase_if(groups_, [](const auto& group) {
      return group->members().empty() && !group->has_srq_share();
    });
    std::size_t members = 0;
    for (const auto& group : groups_) {
      if (group->has_srq_share()) {
        return group;
      }
      members += group->members().size();
    }
    return queue_group::create(channel(), std::clamp(members, min_srq_shares, max_srq_shares))
        .map([&](auto made) { return groups_.emplace_back(std::move(made)); });
  }

  result<> fail_queue_pair(std::uint32_t number) override {
    for (const auto& group : groups_) {
      if (const auto found = group->members().find(number); found != group->members().end()) {
        found->second->fail_with("the device reported a fault of the queue pair");
        channel()->expect_input();
      }
    }
    return {};
  }

  [[nodiscard]] bool routes_hold() const override {
    return std::ranges::all_of(groups_, [](const auto& group) {
      return std::ranges::all_of(group->members(), [&](const auto& each) {
        return each.second->way().holds(group->owner());
      });
    });
  }

  domain_memory memory_;
  std::vector<std::shared_ptr<queue_group>> groups_;
};

} // namespace

std::unique_ptr<link_source> make_verbs_nic(std::shared_ptr<rdma_port> source,
                                            const domain_memory& memory) {
  return std::make_unique<verbs_nic>(std::move(source), memory);
}

} // namespace weft::detail
