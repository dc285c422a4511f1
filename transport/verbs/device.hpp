#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <weft/address.hpp>

#include "base/fork.hpp"
#include "memreg/pinner.hpp"
#include "memreg/registration_cache.hpp"
#include "transport/verbs/port_state.hpp"
#include "transport/verbs/verbs_calls.hpp"

namespace weft::detail {

/// The machine's RDMA devices at one moment.
class device_list {
public:
  device_list() noexcept { list_.reset(::ibv_get_device_list(&count_)); }

  [[nodiscard]] std::span<ibv_device* const> devices() const noexcept {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, verbs_deleter<ibv_free_device_list>> list_;
};

/// The name of the protocol of a device that has neither InfiniBand nor RoCE.
[[nodiscard]] std::optional<std::string_view> foreign_protocol_of(
    const ibv_device& listed) noexcept;

/// The ibv_access_flags by which a peer's card reads and writes with those rights.
[[nodiscard]] unsigned access_flags_of(rights access) noexcept;

/// Which of a device's two protection domains something is in.
enum class protection : std::uint8_t {
  shared, ///< With the host's memory.
  /// For encrypted links, so that no key to the host's memory works through them. Some drivers
  /// ignore a queue pair's own access flags.
  apart,
};

/// An open RDMA device with the protection domain of one of weft's domains. Any thread.
class device final : public pinner, public std::enable_shared_from_this<device> {
public:
  [[nodiscard]] static result<std::shared_ptr<device>> open(ibv_device* listed,
                                                            const runtime_options& options = {});

  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  [[nodiscard]] ibv_pd* protection_domain(protection which = protection::shared) const noexcept {
    return protection_domains_[static_cast<std::size_t>(which)].get();
  }
  [[nodiscard]] const rdma_options& options() const noexcept { return options_; }
  [[nodiscard]] std::size_t window_bytes() const noexcept { return window_bytes_; }
  [[nodiscard]] std::optional<unsigned> numa_node() const noexcept { return numa_node_; }
  [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }

  /// As `rxe0:1`.
  [[nodiscard]] std::string port_name(std::uint8_t port) const;

  /// At most a second old, and newer than the last forget_port().
  [[nodiscard]] std::shared_ptr<const port_state> port(std::uint8_t number) const;
  void forget_port(std::uint8_t number);

  /// How probes between that port and a peer's have gone: above 0 well, and below it badly. Nothing
  /// else tells two InfiniBand fabrics apart, which usually have the same subnet prefix.
  [[nodiscard]] int record_with(std::uint8_t number, const gid& peer) const;
  void note_probe(std::uint8_t number, const gid& peer, bool crossed);

  /// Spreads completion queues over the device's interrupts.
  [[nodiscard]] int next_completion_vector() noexcept;

  void mark_gone() noexcept { gone_ = true; }
  [[nodiscard]] bool is_gone() const noexcept override { return gone_; }

  /// `access` is a set of ibv_access_flags. At the memlock limit, it evicts from the caches.
  [[nodiscard]] result<registration> register_memory(const_bytes range, unsigned access,
                                                     protection which = protection::shared) const;

  /// The access flag for memory whose writes may land in any order before their completion, or 0.
  [[nodiscard]] unsigned relaxed_ordering() const noexcept {
    return options_.relaxed_ordering ? unsigned{IBV_ACCESS_RELAXED_ORDERING} : 0U;
  }

  /// Makes a queue with `create`, which gives null and sets errno if it fails. A card pins its
  /// queues too, so this evicts as register_memory() does.
  template <class Create>
  [[nodiscard]] auto create_queue(std::string_view call, const Create& create) const {
    return registration_cache::making_room([&]() -> result<decltype(create())> {
      if (auto* made = create()) {
        return made;
      }
      return pinning_failure(call, "a queue", errno);
    });
  }

  /// With as much inline data as the device allows, up to what weft has use for, which `wanted`
  /// then has.
  [[nodiscard]] result<ibv_qp*> create_queue_pair(ibv_qp_init_attr& wanted,
                                                  protection which = protection::shared) const;

  result<std::unique_ptr<pin>> pin_memory(address_range range, bool writable) override;
  result<std::unique_ptr<pin>> pin_region(address_range range, bool writable,
                                          rights access) override;

  /// For a pin that a device made.
  [[nodiscard]] static ibv_mr& region_of(const pin& pinned) noexcept;

  /// The remote ibv_access_flags that the pin's own key has.
  [[nodiscard]] static unsigned remote_access_of(const pin& pinned) noexcept;

  [[nodiscard]] bool has_shared_receives() const noexcept { return limits_.max_srq > 0; }

  /// Whether a window can open that many bytes.
  [[nodiscard]] bool can_bind(std::size_t size) const noexcept;

  /// Whether it has type 2 memory windows.
  [[nodiscard]] bool has_windows() const noexcept;

  /// Null if there is none to be had.
  [[nodiscard]] memory_window allocate_window() const noexcept;

private:
  [[nodiscard]] result<registration> try_register(address_range range, unsigned access,
                                                  protection which) const;
  [[nodiscard]] result<std::unique_ptr<pin>> make_pin(address_range range, unsigned access);
  [[nodiscard]] static failure pinning_failure(std::string_view call, std::string_view wanted,
                                               int number);

  struct known_port {
    std::shared_ptr<const port_state> state;
    std::chrono::steady_clock::time_point read_at;
  };

  std::unique_ptr<ibv_context, verbs_deleter<ibv_close_device>> context_;
  std::array<closed_in_children, 2> files_; ///< The context's.
  std::array<std::unique_ptr<ibv_pd, verbs_deleter<ibv_dealloc_pd>>, 2> protection_domains_;
  ibv_device_attr limits_{};
  rdma_options options_;
  std::size_t window_bytes_ = 0;
  bool windows_work_ = false;
  std::optional<unsigned> numa_node_;
  std::atomic<bool> gone_{false};
  std::atomic<unsigned> completion_queues_{0};
  mutable std::atomic<unsigned> inline_limit_{~0U};

  mutable std::mutex mutex_;
  mutable std::map<std::uint8_t, known_port> ports_;
  std::map<std::pair<std::uint8_t, gid>, int> records_;
};

} // namespace weft::detail
