#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <weft/runtime.hpp>

#include "actors/actor_tree.hpp"
#include "base/fork.hpp"
#include "metrics/exposer.hpp"
#include "runtime/domain/domain_list.hpp"

namespace weft::detail {

/// What is behind a weft::runtime: it builds the shards and the supervisor tree, and takes them
/// down again. Its destructor undoes whichever steps were finished.
class runtime_core {
public:
  /// `machine` and `system` may be null. Tests and simulations give an environment of their own.
  [[nodiscard]] static result<runtime> start(const runtime_options& options,
                                             std::shared_ptr<environment> machine,
                                             caf::actor_system* system);

  /// Shuts the core down: now or, from inside one of its own handlers, once that has returned. In a
  /// forked child it does nothing.
  static void retire(const std::shared_ptr<runtime_core>& core);

  [[nodiscard]] static runtime_core& of(const runtime& handle) noexcept { return *handle.core_; }

  explicit runtime_core(std::shared_ptr<node_context> node) noexcept : node_{std::move(node)} {}
  runtime_core(const runtime_core&) = delete;
  runtime_core& operator=(const runtime_core&) = delete;
  ~runtime_core() { shut_down(); }

  [[nodiscard]] const std::shared_ptr<node_context>& shared_node() const noexcept { return node_; }
  [[nodiscard]] node_context& node() const noexcept { return *node_; }
  [[nodiscard]] std::shared_ptr<shard_context> shard(std::size_t index) const {
    return {node_, &node_->shards.at(index)};
  }
  [[nodiscard]] actor_tree& actors() const noexcept { return *actors_; }
  [[nodiscard]] domain_list& domains() noexcept { return domains_; }
  [[nodiscard]] std::optional<address> metrics_address() const;

  void drain(duration timeout, completion done);
  void on_failure(std::function<void(const error&)> handler);

private:
  [[nodiscard]] result<> make_shards();
  [[nodiscard]] result<> serve_metrics();
  void launch();
  void on_root_exit(const error& reason);
  void shut_down();
  void wind_down();
  void await(const std::future<void>& event);

  process_stamp made_;
  std::shared_ptr<node_context> node_;
  domain_list domains_{node_};
  std::unique_ptr<exposer> exposer_;
  std::unique_ptr<actor_tree> actors_;
  std::promise<void> root_gone_;
  bool launched_ = false;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::function<void(const error&)> on_failure_;
};

} // namespace weft::detail
