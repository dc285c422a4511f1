#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <weft/runtime.hpp>

namespace weft::libfabric {

/// A domain's memory that peers may access.
///
/// In libfabric a region belongs to a domain, and can be reached through any of its endpoints. Each
/// endpoint here is a weft runtime, so a region is registered with each, under the program's key as
/// its alias. Any thread.
class memory_regions {
public:
  /// key_mode::basic makes peers use virtual addresses, and key_mode::scalable offsets.
  explicit memory_regions(key_mode mode) noexcept : mode_{mode} {}

  /// Sets what a runtime needs for attach().
  void configure(domain_options& options) const noexcept;

  /// Picks the key if `wanted_key` is empty.
  [[nodiscard]] result<std::uint64_t> add(std::span<std::byte> bytes, rights access,
                                          std::optional<std::uint64_t> wanted_key);

  /// Once this has returned, no peer touches the memory.
  void remove(std::uint64_t key);

  /// Registers every region with `node`, from now until detach().
  [[nodiscard]] result<> attach(const runtime& node);
  void detach(const runtime& node);

private:
  struct entry {
    std::span<std::byte> bytes;
    rights access = rights::none;
    std::map<const runtime*, region> registered{};
  };

  [[nodiscard]] result<> register_with(const runtime& node, std::uint64_t key, entry& added);

  key_mode mode_;
  std::mutex mutex_;
  std::map<std::uint64_t, entry> entries_;
  std::vector<const runtime*> nodes_;
  std::uint64_t last_picked_key_ = 0;
  std::uint64_t last_weft_key_ = 0;
};

} // namespace weft::libfabric
