#pragma once

#include "actors/supervision/tree.hpp"
#include "runtime/node/node_context.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

/// A runtime's actors and their supervisors. Any thread.
///
///     runtime
///       notifiers      watches-N, cache-N, devices-N
///       acceptor
///       shard-N
///         nics         nic-...
///         queues       completions-N, inbox-N
///         endpoints    endpoint-N
///       host           the host's supervisors, once it has one
class actor_tree final : public actor_launcher {
public:
  /// `system` may be null. `root_exited` is called if the top supervisor stops or gives up.
  actor_tree(node_context& node, caf::actor_system* system, exit_handler root_exited);

  void start() { tree_.launch(root_); }
  void stop() { tree_.stop(root_); }

  [[nodiscard]] supervision_tree& supervision() noexcept { return tree_; }
  [[nodiscard]] caf_system& system() noexcept { return system_; }

  /// The parent of the host's supervisors. On shard 0.
  [[nodiscard]] const node_ptr& host_root();

  void launch(const std::shared_ptr<endpoint_state>& endpoint) override;
  void launch(const std::shared_ptr<nic_state>& nic, const std::string& name,
              std::size_t shard) override;
  void launch(const std::shared_ptr<completion_queue_state>& queue, std::size_t shard) override;
  void launch(const std::shared_ptr<unmap_queue_state>& queue) override;
  void launch(const std::shared_ptr<registration_cache>& cache) override;
  void launch(const std::shared_ptr<subscription_queue_base>& queue) override;
  void launch(const std::shared_ptr<device_monitor>& monitor) override;

private:
  struct shard_supervisors {
    node_ptr nics;
    node_ptr queues;
    node_ptr endpoints;
  };

  [[nodiscard]] child_spec supervisor(std::string name, std::size_t shard, supervisor_kind kind);

  /// A child that is restarted only after a failure.
  template <class Interface>
  [[nodiscard]] child_spec worker(std::string name, std::size_t shard,
                                  behaviour_factory<Interface> make);

  template <class Actor, class Item>
  void launch_feed(std::shared_ptr<feed_source<Item>> queue, std::string_view kind,
                   std::size_t shard);

  [[nodiscard]] std::string numbered(std::string_view kind);

  node_context* node_;
  caf_system system_;
  supervision_tree tree_;
  node_ptr root_;
  node_ptr notifiers_;
  node_ptr host_;
  std::vector<shard_supervisors> shards_;
  std::atomic<std::uint64_t> queues_made_{0};
};

} // namespace weft::detail
