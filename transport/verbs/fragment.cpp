#include "transport/verbs/fragment.hpp"

#include <algorithm>
#include <array>

#include "memreg/memory_traits.hpp"
#include "memreg/region_table.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {

std::size_t fragments_per_rail(const rail_list& rails) noexcept {
  const auto by_speed = static_cast<std::uint32_t>(rails.front()->way().speed_gbps / 50);
  return std::clamp(by_speed, link_depth::first().fragments, link_depth::deepest().fragments);
}

rail_balance balance_by_speed(const rail_list& rails) noexcept {
  auto speeds = std::array<double, max_rails>{};
  std::ranges::transform(rails, speeds.begin(),
                         [](const auto& rail) { return rail->way().speed_gbps; });
  return rail_balance{std::span{speeds}.first(rails.size())};
}

std::size_t fragment_limit(const rail_list& rails, const rail_balance& balance,
                           std::size_t rail) noexcept {
  constexpr std::size_t step_bytes = 4096;
  constexpr std::size_t steps = fragment_bytes / 2 / step_bytes;
  const auto striped = static_cast<std::size_t>(balance.share(rail) * steps) * step_bytes;
  return std::min(rails.size() == 1 ? fragment_bytes : striped, rails[rail]->max_transfer_bytes());
}

result<fragment_memory> fragment_memory::prepare(device& owner, const domain_memory* known,
                                                 const_bytes bytes, unsigned access,
                                                 bool may_shrink) {
  const bool is_written = access == IBV_ACCESS_LOCAL_WRITE;
  auto made = fragment_memory{};
  made.bytes_ = bytes;
  if (known != nullptr) {
    made.leased_ = known->regions->find_pin(owner, bytes, is_written);
    made.leased_ =
        made.leased_ || !known->cache ? made.leased_ : known->cache->acquire(owner, bytes);
  }
  if (made.leased_) {
    return made;
  }
  access |= owner.relaxed_ordering(); // No peer writes to it.
  auto registered = made.register_own(owner, access, may_shrink);
  // The kernel says the same of memory that is not there, which a copy would crash on.
  if (!registered && registered.error().code() == errc::unsupported &&
      span_checker{is_written}.check(made.bytes_)) {
    made.stand_in_ = map_private(made.size());
    // Writable, or the kernel would pin the page of zeros, which the copy then replaces.
    registered = made.register_own(owner, access | IBV_ACCESS_LOCAL_WRITE, may_shrink);
    if (registered && !is_written) {
      copy_bytes(made.stand_in_.get(), made.bytes_);
    }
  }
  return registered.map([&] { return std::move(made); });
}

result<> fragment_memory::register_own(device& owner, unsigned access, bool may_shrink) {
  auto registered = owner.register_memory(for_the_card(), access);
  while (may_shrink && !registered && registered.error().code() == errc::memlock_limit &&
         size() > page_bytes()) {
    bytes_ = bytes_.first(size() / 2);
    registered = owner.register_memory(for_the_card(), access);
  }
  return std::move(registered).map([this](registration own) { own_ = std::move(own); });
}

} // namespace weft::detail
