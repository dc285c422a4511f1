#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/world.hpp"
#include "transport/environment.hpp"

namespace weft::sim {

/// A shard's clock and waiting, in the simulated world.
class sim_reactor final : public detail::reactor {
public:
  explicit sim_reactor(world& home) noexcept : world_{&home} {}

  /// What a readable descriptor is to a real host.
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] time_point alarm() const noexcept { return alarm_; }

  [[nodiscard]] time_point now() const noexcept override { return world_->now(); }
  void watch(io_handle handle, detail::interest events, detail::io_watcher& watcher) override;
  void unwatch(io_handle handle) noexcept override { watches_.erase(handle); }
  bool dispatch() override;
  void set_alarm(time_point deadline) override { alarm_ = deadline; }
  void wake() noexcept override { woken_ = true; }
  void sleep() override;
  [[nodiscard]] int descriptor() const noexcept override { return -1; }
  void close() noexcept override {}

private:
  struct watched {
    detail::interest events;
    detail::io_watcher* watcher;
  };

  world* world_;
  std::map<io_handle, watched> watches_;
  time_point alarm_ = detail::never;
  bool woken_ = false;
};

/// One node's machine. Its `tcp` is the production link over simulated sockets. Its `verbs` is a
/// second network that, like RDMA, lends the log's memory and has to be probed. Its `ud` is the
/// production link over datagrams on that network. Its `shm` is the real thing, which never waits.
[[nodiscard]] std::shared_ptr<detail::environment> make_environment(world& home, node_index node);

} // namespace weft::sim
