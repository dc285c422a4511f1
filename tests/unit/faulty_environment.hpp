#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "api/runtime_core.hpp"
#include "support/environment.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

enum class setup_step : std::uint8_t {
  none,
  second_shard,
  ports,
  nic,
  open,
  join,
  advance,
  commit
};

/// Says which step of a set-up is to fail, and counts how often it has.
struct fault_plan {
  [[nodiscard]] result<> pass(setup_step reached) {
    if (reached != step) {
      return {};
    }
    ++fired;
    return fail(errc::transport_unavailable, "a planned fault");
  }

  std::atomic<setup_step> step{setup_step::none};
  std::atomic<std::size_t> fired{0};

  /// What the runtime gets when it opens a notifier queue.
  std::function<result<std::unique_ptr<watch_queue>>()> open_watches = [] {
    return open_watch_queue();
  };
};

/// The real machine, on which the set-up of one transport fails as planned. A step of a link's
/// set-up fails after it has done its real work, so that there is something to undo.
class faulty_environment final : public environment {
public:
  faulty_environment(transport victim, fault_plan& plan) : victim_{victim}, plan_{&plan} {}

  result<std::unique_ptr<reactor>> make_reactor() override {
    const auto allowed = ++reactors_ == 2 ? plan_->pass(setup_step::second_shard) : result<>{};
    return allowed.and_then([&] { return real_->make_reactor(); });
  }

  port_survey open_ports(const runtime_options& options) override {
    auto survey = real_->open_ports(options);
    survey.monitor.reset(); // Its news would be of the real ports.
    for (auto& each : survey.ports) {
      each = each->kind() == victim_ ? std::make_shared<faulty_port>(each, *plan_) : each;
    }
    if (const auto allowed = plan_->pass(setup_step::ports); !allowed) {
      survey.ports.clear();
      survey.unusable.emplace(victim_, allowed.error());
    }
    return survey;
  }

  result<std::unique_ptr<watch_queue>> open_watch_queue() override { return plan_->open_watches(); }

  network& net() override { return real_->net(); }
  std::uint64_t random() override { return real_->random(); }

private:
  struct faulty_setup final : link_setup {
    faulty_setup(std::unique_ptr<link_setup> wrapped, fault_plan& faults)
        : real{std::move(wrapped)}, plan{&faults} {}

    [[nodiscard]] std::string describe() const override { return real->describe(); }
    [[nodiscard]] std::optional<io_handle> handle() const override { return real->handle(); }
    result<bool> advance() override { return spoil(real->advance(), setup_step::advance); }
    void attend(waker& owner) override { real->attend(owner); }
    result<> prepare_proposal() override { return real->prepare_proposal(); }
    [[nodiscard]] bool is_joining() const noexcept override { return real->is_joining(); }
    [[nodiscard]] std::size_t rails() const noexcept override { return real->rails(); }
    [[nodiscard]] bool lacks_a_rail() const noexcept override { return real->lacks_a_rail(); }
    [[nodiscard]] bool peer_has_other_ports() const noexcept override {
      return real->peer_has_other_ports();
    }
    [[nodiscard]] std::string choice() const override { return real->choice(); }

    void add_rail(std::unique_ptr<link_setup> other) override {
      real->add_rail(std::move(dynamic_cast<faulty_setup&>(*other).real));
    }

    result<mapping> commit(std::string_view chosen) override {
      return spoil(real->commit(chosen), setup_step::commit);
    }

    result<> join(std::string_view description) override {
      return spoil(real->join(description), setup_step::join);
    }

    std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                                const link_context& context) override {
      return real->start(std::move(connection), context);
    }

    template <class T>
    result<T> spoil(result<T> done, setup_step step) {
      return plan->pass(step).and_then([&] { return std::move(done); });
    }

    std::unique_ptr<link_setup> real;
    fault_plan* plan;
  };

  struct faulty_nic final : link_source {
    faulty_nic(std::unique_ptr<link_source> wrapped, fault_plan& faults)
        : real{std::move(wrapped)}, plan{&faults} {}

    result<std::unique_ptr<link_setup>> open(const link_request& request) override {
      return real->open(request).and_then([&](std::unique_ptr<link_setup> setup) {
        return plan->pass(setup_step::open).map([&]() -> std::unique_ptr<link_setup> {
          return std::make_unique<faulty_setup>(std::move(setup), *plan);
        });
      });
    }

    void serve(nic_host& host) override { real->serve(host); }
    void on_ready() override { real->on_ready(); }
    result<bool> poll() override { return real->poll(); }
    result<> arm() override { return real->arm(); }

    std::unique_ptr<link_source> real;
    fault_plan* plan;
  };

  struct faulty_port final : port {
    faulty_port(std::shared_ptr<port> wrapped, fault_plan& faults)
        : real{std::move(wrapped)}, plan{&faults} {}

    [[nodiscard]] transport kind() const noexcept override { return real->kind(); }
    [[nodiscard]] std::string name() const override { return real->name(); }
    [[nodiscard]] bool is_striped() const noexcept override { return real->is_striped(); }
    [[nodiscard]] std::size_t rails() const override { return real->rails(); }
    [[nodiscard]] result<> serves(const address& local) const override {
      return real->serves(local);
    }

    [[nodiscard]] std::shared_ptr<pinner> pinning_device() const override {
      return real->pinning_device();
    }

    result<std::unique_ptr<link_source>> open_nic(const domain_memory& memory) override {
      return real->open_nic(memory).and_then([&](std::unique_ptr<link_source> links) {
        return plan->pass(setup_step::nic).map([&]() -> std::unique_ptr<link_source> {
          return std::make_unique<faulty_nic>(std::move(links), *plan);
        });
      });
    }

    std::shared_ptr<port> real;
    fault_plan* plan;
  };

  std::shared_ptr<environment> real_ = make_system_environment();
  transport victim_;
  fault_plan* plan_;
  int reactors_ = 0;
};

/// A runtime whose transport under test follows `plan`.
[[nodiscard]] inline result<runtime> start_with_faults(const runtime_options& options,
                                                       fault_plan& plan) {
  return runtime_core::start(
      options, std::make_shared<faulty_environment>(test::transport_under_test(), plan), nullptr);
}

} // namespace weft::detail
