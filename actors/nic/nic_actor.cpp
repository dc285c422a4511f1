#include "actors/nic/nic_actor.hpp"

namespace weft::detail {
namespace {

class nic_actor final : public behaviour<nic_interface>, nic_host, poller {
public:
  nic_actor(actor_ref<nic_interface> self, std::shared_ptr<nic_state> state)
      : self_{std::move(self)}, state_{std::move(state)} {
    auto orders = std::exchange(state_->waiting, {});
    links_ = state_->first_life || state_->released ? std::move(state_->first_life) : reopen();
    if (links_) {
      links_->serve(*this);
    }
    state_->serving = true;
    state_->actor.hold(self_);
    if (state_->released) {
      self_->quit();
    }
    for (auto& order : orders) {
      self_->send(open_link{std::move(order)});
    }
  }

  ~nic_actor() override {
    self_->loop().stop_polling(*this);
    state_->serving = false;
    state_->actor.hold(nullptr);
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
    loans_.push_back(message.order->fill(*links_));
  }

  void handle(nic_released& /*unused*/) override { self_->quit(); }
  void handle(port_changed& news) override { require(links_->handle(news.event)); }

private:
  [[nodiscard]] reactor& events() const noexcept override { return self_->loop().events(); }

  void expect_input() override {
    if (!std::exchange(polled_, true)) {
      self_->loop().start_polling(*this);
    }
  }

  void on_ready() override {
    self_->activate([this] { links_->on_ready(); });
    expect_input();
  }

  bool poll() override {
    auto active = false;
    self_->activate([&] { require(links_->poll().map([&](bool any) { active = any; })); });
    return active;
  }

  /// One poll serves all of its links, and a wake-up takes an interrupt and system calls.
  [[nodiscard]] duration extra_spin() const noexcept override {
    return std::chrono::milliseconds{10};
  }

  bool park() override {
    self_->activate([this] { require(links_->arm()); });
    return !(polled_ = poll());
  }

  /// The fault is the device's and not the actor's, which the code tells the supervisor.
  void require(const result<>& step) {
    if (!step) {
      self_->quit({errc::link_lost, step.error().message()});
    }
  }
  [[nodiscard]] std::unique_ptr<link_source> reopen() const {
    auto opened = state_->source->open_nic(state_->memory);
    if (!opened) {
      // The supervisor tries again.
      self_->quit({errc::actor_failed, opened.error().message(), opened.error().cause()});
      return nullptr;
    }
    return std::move(*opened);
  }

  actor_ref<nic_interface> self_;
  std::shared_ptr<nic_state> state_;
  std::unique_ptr<link_source> links_;
  std::vector<std::weak_ptr<nic_loan>> loans_;
  bool polled_ = false;
};

} // namespace

link_order::~link_order() {
  if (customer_) {
    answer(fail(errc::actor_failed, "its NIC actor is restarting"));
  }
}

std::shared_ptr<nic_loan> link_order::fill(link_source& source) {
  auto loan = std::make_shared<nic_loan>(nic_loan{
      [customer = customer_, attempt = attempt_] { customer->send(link_revoked{attempt}); }});
  auto request = request_;
  request.loan = loan;
  answer(set_up([&] { return source.open(request); }).map([&](std::unique_ptr<link_setup> setup) {
    return lent_setup{std::move(setup), loan};
  }));
  return loan;
}

void link_order::answer(result<lent_setup> opened) {
  std::exchange(customer_, nullptr)
      ->send(link_opened{attempt_, std::make_shared<result<lent_setup>>(std::move(opened))});
}

void nic_state::place(std::shared_ptr<link_order> order) {
  if (serving) {
    actor.send(open_link{std::move(order)});
  } else {
    waiting.push_back(std::move(order));
  }
}

behaviour_factory<nic_interface> nic_behaviour(std::shared_ptr<nic_state> state) {
  return [state = std::move(state)](actor_ref<nic_interface> self) {
    return std::make_unique<nic_actor>(std::move(self), state);
  };
}

} // namespace weft::detail
