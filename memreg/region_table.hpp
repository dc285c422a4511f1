#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <weft/region.hpp>

#include "base/descriptor.hpp"
#include "memreg/key_space.hpp"
#include "memreg/pinner.hpp"
#include "memreg/range_index.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

/// A region's memory. Whoever may touch it holds this.
struct region_memory {
  mutable_bytes bytes;
  std::shared_ptr<void> owner{};
  descriptor file{}; ///< Set if a peer on this host may map all of it to read.
};

/// A range as a peer names it.
struct remote_range {
  std::uint64_t incarnation = 0;
  std::uint64_t key = 0;
  std::uint64_t generation = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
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
  };

  explicit region_table(setting fixed) noexcept : setting_{std::move(fixed)} {}

  /// Checks the memory, takes a key and pins it on every device; or else none of that.
  [[nodiscard]] result<region_descriptor> add(std::shared_ptr<const region_memory> memory,
                                              const region_options& options);
  void remove(std::uint64_t generation);

  /// Removes every region, lets go of the devices and refuses more.
  void close();

  /// The bytes that a peer means, if it has the `needed` rights to them.
  [[nodiscard]] result<mutable_bytes> resolve(const remote_range& named, rights needed);

  /// The writable pin of a region that holds `bytes`, or null.
  [[nodiscard]] lease find_pin(const pinner& device, const_bytes bytes, bool to_receive);

  /// The memory of a region that holds `bytes` and that a peer may map, or null.
  [[nodiscard]] std::shared_ptr<const region_memory> find_mappable(const_bytes bytes);

private:
  struct entry : indexed_range {
    region_descriptor named;
    std::shared_ptr<const region_memory> memory;
    bool writable = false; ///< The mapping is, and so its pins are.
    held_key key;
    std::vector<std::pair<const pinner*, lease>> pins;
  };

  [[nodiscard]] result<> pin_everywhere(entry& added);

  setting setting_;
  std::mutex mutex_;
  bool closed_ = false;
  std::unordered_map<std::uint64_t, std::unique_ptr<entry>> by_generation_;
  range_index<entry> by_range_;
};

} // namespace weft::detail
