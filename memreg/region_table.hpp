#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include <weft/region.hpp>

#include "base/descriptor.hpp"
#include "base/scattered.hpp"
#include "base/time.hpp"
#include "memreg/key_space.hpp"
#include "memreg/pinner.hpp"
#include "memreg/range_index.hpp"
#include "memreg/remote_range.hpp"
#include "memreg/shared_region.hpp"
#include "memreg/striped_mutex.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

/// A region's memory. Whoever may touch it holds this.
struct region_memory {
  mutable_bytes bytes;
  std::shared_ptr<void> owner{};
  descriptor file{}; ///< Set if a peer on this host may map all of it to read.
  std::shared_ptr<region_trailer> trailer{}; ///< Set with `file`.
};

/// A region or a grant, as peers may use it.
struct region_entry {
  /// The bytes that a peer means by `range`, if it has the `needed` rights to them.
  [[nodiscard]] result<scattered_span<mutable_bytes>> resolve(const remote_range& range,
                                                              rights needed) const;

  /// Whether `range` names this one, and it is still in force.
  [[nodiscard]] bool is_named_by(const remote_range& range) const noexcept {
    return range.incarnation == named.incarnation && range.key == named.key && !revoked;
  }
  region_descriptor named{};
  scattered<mutable_bytes> bytes{}; ///< Only a grant's can be several spans.
  time_point expires_at = never;
  std::shared_ptr<const region_memory> memory{};
  std::optional<std::uint64_t> holder{}; ///< Of a grant: its endpoint's serial.
  std::optional<std::uint64_t> alias{};
  std::uint64_t region = 0; ///< The generation of its region.
  std::atomic<bool> revoked{false};
};

/// A domain's regions: by descriptor for peers, and by address for transfers. Any thread.
class region_table {
public:
  struct setting {
    std::uint64_t incarnation = 0;
    std::uint64_t first_generation = 0; ///< Far from that of any other table of the incarnation.
    std::shared_ptr<key_space> keys;
    std::vector<std::shared_ptr<pinner>> devices;
    std::shared_ptr<memory_counters> counters;
    std::size_t limit = runtime_options{}.max_regions; ///< Of regions and grants together.
  };

  explicit region_table(setting fixed) noexcept : setting_{std::move(fixed)} {}

  /// Checks the memory, takes a key and pins it on every device that can pin its kind; or else
  /// none of that. It holds `domain_use` until it is removed.
  [[nodiscard]] result<region_descriptor> add(std::shared_ptr<const region_memory> memory,
                                              const region_options& options,
                                              std::shared_ptr<void> domain_use);

  [[nodiscard]] result<region_descriptor> add_grant(std::uint64_t region,
                                                    const scattered<mutable_bytes>& parts,
                                                    rights access, std::uint64_t holder,
                                                    time_point expires_at = never);

  /// Pins every region there, now and from now on. One that cannot be pinned is left as it is.
  /// It can take seconds, and holds up nothing else meanwhile.
  void add_device(const std::shared_ptr<pinner>& device);

  void forget_device(const pinner& device);

  /// Whether `device` is the one that carries out a region's NIC atomics. The first to be asked
  /// about is, for as long as it is there.
  [[nodiscard]] bool does_atomics(std::uint64_t region, const pinner& device);

  /// Removes a grant, or a region with its grants. Gives the generations of those.
  std::vector<std::uint64_t> remove(std::uint64_t generation);

  /// Removes every region, lets go of the devices and refuses more.
  void close();

  /// Null if there is none. Shards ask through a region_cache.
  [[nodiscard]] std::shared_ptr<const region_entry> find(std::uint64_t generation);

  /// The generation of the region that has that alias, or 0.
  [[nodiscard]] std::uint64_t generation_of(std::uint64_t alias);

  /// The pin of a region that holds `bytes`, or null. Only that of writable memory counts, since
  /// the kernel allows no window on any other.
  [[nodiscard]] lease find_pin(const pinner& device, const_bytes bytes, bool to_receive);

  /// The pin of the region with that generation, or null.
  [[nodiscard]] lease pin_of(std::uint64_t region, const pinner& device);

  /// A region that holds `bytes` and that a peer may map, or null.
  [[nodiscard]] std::shared_ptr<const region_entry> find_mappable(const_bytes bytes);

private:
  using device_pin = std::pair<const pinner*, lease>;

  struct entry : indexed_range {
    [[nodiscard]] lease pin_on(const pinner& device) const;

    /// Asked only when it matters, since finding out may dirty the pages.
    [[nodiscard]] bool is_writable();

    std::shared_ptr<region_entry> whole = std::make_shared<region_entry>();
    std::set<std::uint64_t> grants;
    std::shared_ptr<void> domain_use;
    std::optional<bool> writable; ///< The mapping is, and so its pins are. Known if it has any.
    held_key key;
    std::vector<device_pin> pins;
    const pinner* atomics_device = nullptr;
  };

  /// Under the mutex.
  [[nodiscard]] result<> check_room() const;
  [[nodiscard]] result<lease> pin_on(pinner& device, address_range range, bool writable,
                                     rights access) const;
  [[nodiscard]] result<> pin_everywhere(entry& added);

  setting setting_;
  /// Of setting_.devices, and taken first. Transfers never wait for it.
  std::shared_mutex devices_mutex_;
  striped_mutex mutex_;
  std::uint64_t last_generation_ = setting_.first_generation;
  bool closed_ = false;
  std::unordered_map<std::uint64_t, std::unique_ptr<entry>> by_generation_;
  std::unordered_map<std::uint64_t, std::shared_ptr<region_entry>> entries_; ///< By generation.
  std::unordered_map<std::uint64_t, std::uint64_t> generations_;             ///< By alias.
  range_index<entry> by_range_;
};

} // namespace weft::detail
