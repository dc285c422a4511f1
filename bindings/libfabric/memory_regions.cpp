#include "memory_regions.hpp"

#include <tuple>
#include <utility>

namespace weft::libfabric {
namespace {

constexpr std::uint32_t weft_keys = 1U << 31U;

} // namespace

void memory_regions::configure(domain_options& options) const noexcept {
  options.keys = mode_;
  options.user_keys = weft_keys;
}

result<> memory_regions::register_with(const runtime& node, std::uint64_t key, entry& added) {
  auto options = region_options{.access = added.access, .alias = key};
  auto made = result<region>{tl::unexpect, error{errc::key_in_use}};
  // The alias is free, so `key_in_use` means that the count has wrapped round to an old region.
  while (!made && made.error().code() == errc::key_in_use) {
    if (mode_ == key_mode::scalable) {
      options.key = ++last_weft_key_ % weft_keys;
    }
    made = node.register_region(added.bytes, options);
  }
  return made.map([&](const region& each) { added.registered.emplace(&node, each); });
}

result<std::uint64_t> memory_regions::add(std::span<std::byte> bytes, rights access,
                                          std::optional<std::uint64_t> wanted_key) {
  const auto lock = std::scoped_lock{mutex_};
  const auto key = wanted_key ? *wanted_key : ++last_picked_key_;
  if (entries_.contains(key)) {
    return tl::unexpected{error{errc::key_in_use}};
  }
  auto added = entry{bytes, access};
  for (const auto* node : nodes_) {
    if (const auto done = register_with(*node, key, added); !done) {
      return tl::unexpected{done.error()};
    }
  }
  entries_.emplace(key, std::move(added));
  return key;
}

void memory_regions::remove(std::uint64_t key) {
  const auto lock = std::scoped_lock{mutex_};
  const auto removed = entries_.extract(key);
  for (const auto& [node, each] : removed.mapped().registered) {
    std::ignore = each.revoke().wait(); // It fails only if the runtime has stopped.
  }
}

result<> memory_regions::attach(const runtime& node) {
  const auto lock = std::scoped_lock{mutex_};
  nodes_.push_back(&node);
  for (auto& [key, each] : entries_) {
    if (auto done = register_with(node, key, each); !done) {
      return done;
    }
  }
  return {};
}

void memory_regions::detach(const runtime& node) {
  const auto lock = std::scoped_lock{mutex_};
  std::erase(nodes_, &node);
  for (auto& [key, each] : entries_) {
    if (const auto removed = each.registered.extract(&node)) {
      std::ignore = removed.mapped().revoke().wait();
    }
  }
}

} // namespace weft::libfabric
