#include "actors/nic_actor.hpp"

#include <vector>

namespace weft::detail {
namespace {

class nic_actor final : public behaviour<nic_interface> {
public:
  nic_actor(actor_ref<nic_interface> self, std::shared_ptr<nic_allocation> allocation)
      : allocation_{std::move(allocation)}, nic_{allocation_->source->open_nic()} {
    allocation_->actor.hold(std::move(self));
  }

  ~nic_actor() override {
    allocation_->actor.hold(nullptr);
    for (const auto& lent : loans_) {
      if (const auto loan = lent.lock()) {
        loan->revoke();
      }
    }
  }

  void handle(open_link& message) override {
    if (loans_.size() == loans_.capacity()) {
      std::erase_if(loans_, [](const auto& loan) { return loan.expired(); });
      loans_.reserve(2 * loans_.size());
    }
    loans_.push_back(message.order->fill(*nic_));
  }

private:
  std::shared_ptr<nic_allocation> allocation_;
  std::unique_ptr<nic> nic_;
  std::vector<std::weak_ptr<nic_loan>> loans_;
};

} // namespace

link_order::~link_order() {
  if (customer_) {
    answer(fail(errc::actor_failed, "its NIC actor is restarting"));
  }
}

std::shared_ptr<nic_loan> link_order::fill(nic& source) {
  auto loan = std::make_shared<nic_loan>(nic_loan{
      [customer = customer_, attempt = attempt_] { customer->send(link_revoked{attempt}); }});
  answer(source.open(request_).map([&](std::unique_ptr<link_setup> setup) {
    return lent_setup{std::move(setup), loan};
  }));
  return loan;
}

void link_order::answer(result<lent_setup> opened) {
  std::exchange(customer_, nullptr)
      ->send(link_opened{attempt_, std::make_shared<result<lent_setup>>(std::move(opened))});
}

behaviour_factory<nic_interface> nic_behaviour(std::shared_ptr<nic_allocation> allocation) {
  return [allocation = std::move(allocation)](actor_ref<nic_interface> self) {
    return std::make_unique<nic_actor>(std::move(self), allocation);
  };
}

} // namespace weft::detail
