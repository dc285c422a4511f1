#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/domain.hpp>
#include <weft/shard.hpp>
#include <weft/status.hpp>
#include <weft/unmap_queue.hpp>

namespace weft {

namespace detail {
class runtime_core;
} // namespace detail

/// One Prometheus series.
struct metric_sample {
  std::string name{};
  std::map<std::string, std::string> labels{};
  double value = 0;
};

/// A node: its shards, its actors and its domains. It is itself its first domain.
/// Any thread may call any function.
class runtime : public domain {
public:
  [[nodiscard]] static result<runtime> start(const runtime_options& options = {});

  runtime(runtime&& other) noexcept = default;
  runtime& operator=(runtime&& other) noexcept;
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  /// Drains, for at most runtime_options::close_timeout, and stops. No handler runs afterwards.
  /// It turns host-turned shards itself, so no other thread may. From inside a handler it returns
  /// at once, and the rest happens when the handler has. It may run in any thread, and as a static
  /// destructor. In a forked child it does nothing.
  ~runtime();

  [[nodiscard]] result<domain> open_domain(const domain_options& options) const;

  /// Its actor runs on shard 0. Fails as probe_unmap_notifier() does.
  [[nodiscard]] result<unmap_queue> open_unmap_queue() const;

  [[nodiscard]] result<completion_queue> open_completion_queue(
      const queue_options& options = {}) const;
  [[nodiscard]] result<completion_counter> open_counter(
      wait_object wait = wait_object::automatic) const;
  [[nodiscard]] result<wait_set> open_wait_set() const;

  [[nodiscard]] std::size_t shard_count() const noexcept;

  /// Throws std::out_of_range for an index past the last.
  [[nodiscard]] weft::shard shard(std::size_t index = 0) const;

  /// Leaves: turns new peers away, refuses new work, and closes every endpoint in order, telling
  /// those who dialled to redial. Returns at once. `done` runs on shard 0 when no endpoint is left,
  /// with `timed_out` if one had to be ended without its peer, or domain::delay_drain outlasted it.
  void drain(duration timeout, completion done = {}) const;

  template <detail::move_only Done>
  void drain(duration timeout, Done done) const {
    drain(timeout, completion{detail::shared_function(std::move(done))});
  }

  /// `handler` runs on shard 0 if the top supervisor gives up. Every endpoint then closes.
  void on_failure(std::function<void(const error&)> handler) const;

  /// Parents come before their children.
  [[nodiscard]] std::vector<actor_report> actors() const;

  /// What `/metrics` would show. It never blocks a shard.
  [[nodiscard]] std::vector<metric_sample> metrics() const;

  /// Where `/metrics` is served, if it is.
  [[nodiscard]] std::optional<address> metrics_address() const;

private:
  friend class detail::runtime_core;

  explicit runtime(std::shared_ptr<detail::runtime_core> core);

  std::shared_ptr<detail::runtime_core> core_;
};

} // namespace weft
