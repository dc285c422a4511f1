#include "actors/nic_actor.hpp"

namespace weft::detail {
namespace {

class nic_actor final : public behaviour<nic_interface>, nic_host, poller {
public:
  nic_actor(actor_ref<nic_interface> self, std::shared_ptr<nic_state> state)
      : self_{std::move(self)}, state_{std::move(state)}, reader_{state_->actor, self_} {
    if (state_->released) {
      state_->first_life.reset();
      self_->quit();
      return;
    }
    auto opened = state_->first_life ? std::move(state_->first_life)
                                     : state_->source->open_nic(state_->memory);
    if (opened) {
      links_ = std::move(*opened);
      links_->serve(*this);
    } else {
      self_->send(port_unusable{opened.error()});
    }
  }

  ~nic_actor() override {
    self_->loop().stop_polling(*this);

    for (const auto& lent : loans_) {
      if (const auto loan = lent.lock()) {
        loan->revoke();
      }
    }
  }

  void handle(open_link& message) override {
    if (!links_) {
      return message.respond(fail(errc::actor_failed, "its NIC actor is restarting"));
    }
    if (loans_.size() == loans_.capacity()) {
      std::erase_if(loans_, [](const auto& loan) { return loan.expired(); });
      loans_.reserve(2 * loans_.size());
    }
    const auto loan = std::make_shared<nic_loan>(nic_loan{std::move(message.on_revoked)});
    loans_.push_back(loan);
    message.request.loan = loan;
    message.respond(set_up([&] {
                      return links_->open(message.request);
                    }).map([&](std::unique_ptr<link_setup> setup) {
      return lent_setup{std::move(setup), loan};
    }));
    message.request.loan = nullptr;
  }

  void handle(nic_released& /*unused*/) override { self_->quit(); }
  void handle(port_changed& news) override {
    if (links_) {
      require(links_->handle(news.event));
    }
  }

  /// The supervisor tries again.
  void handle(port_unusable& news) override {
    self_->quit({errc::actor_failed, news.why.message(), news.why.cause()});
  }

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

  actor_ref<nic_interface> self_;
  std::shared_ptr<nic_state> state_;
  std::unique_ptr<link_source> links_;
  std::vector<std::weak_ptr<nic_loan>> loans_;
  bool polled_ = false;
  mailbox_reader<decltype(nic_state::actor)> reader_;
};

} // namespace

behaviour_factory<nic_interface> nic_behaviour(std::shared_ptr<nic_state> state) {
  return [state = std::move(state)](actor_ref<nic_interface> self) {
    return std::make_unique<nic_actor>(std::move(self), state);
  };
}

} // namespace weft::detail
