#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "memreg/region_table.hpp"

namespace weft::detail {

struct permitted_range {
  scattered_span<mutable_bytes> bytes;
  const std::shared_ptr<const region_entry>* basis; ///< Valid until region_cache::forget.
};

/// One shard's view of a region_table. Only the first access to a region takes the table's mutex,
/// so shards do not wait for each other. One thread at a time.
class region_cache {
public:
  /// The bytes that a peer means, if it has the `needed` rights to them. `is_peer` is asked about
  /// the holder of a grant.
  template <class IsPeer>
  [[nodiscard]] result<permitted_range> resolve(region_table& table, const remote_range& named,
                                                rights needed, const IsPeer& is_peer) {
    const bool by_alias = named.is_by_alias();
    const auto* found = by_alias ? find_alias(table, named.key) : find(table, named.generation);
    if (found == nullptr || (by_alias ? (*found)->revoked.load() : !(*found)->is_named_by(named))) {
      return fail(errc::invalid_key);
    }
    if (const auto& only = (*found)->holder; only && !is_peer(*only)) {
      return fail(errc::access_denied);
    }
    return (*found)
        ->resolve(named, needed)
        .map([found](const scattered_span<mutable_bytes>& bytes) {
          return permitted_range{bytes, found};
        });
  }

  /// For what the table has removed. Its memory is held until then.
  void forget(std::uint64_t generation) {
    last_ = nullptr;
    const auto forgotten = entries_.extract(generation); // Its owner may be the host's code.
  }

private:
  [[nodiscard]] const std::shared_ptr<const region_entry>* find_alias(region_table& table,
                                                                      std::uint64_t alias) {
    const bool is_last = last_ != nullptr && (*last_)->alias == alias && !(*last_)->revoked;
    return is_last ? last_ : find(table, table.generation_of(alias));
  }
  [[nodiscard]] const std::shared_ptr<const region_entry>* find(region_table& table,
                                                                std::uint64_t generation) {
    if (last_ != nullptr && (*last_)->named.generation == generation) [[likely]] {
      return last_;
    }
    if (const auto known = entries_.find(generation); known != entries_.end()) {
      return last_ = &known->second;
    }
    auto found = table.find(generation);
    if (!found) {
      return nullptr;
    }
    return last_ =
               persistently([&] { return &entries_.try_emplace(generation, found).first->second; });
  }

  std::unordered_map<std::uint64_t, std::shared_ptr<const region_entry>>
      entries_; ///< By generation.
  const std::shared_ptr<const region_entry>* last_ = nullptr;
};

} // namespace weft::detail
