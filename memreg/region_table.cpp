#include "memreg/region_table.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include "base/failure.hpp"
#include "memreg/memory_traits.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {
namespace {

bool may_write(rights access) noexcept {
  return !includes(rights::remote_read, access);
}

/// The processor's atomics and a NIC's are not atomic against each other.
result<> check_rights(rights access, rights of_region) {
  constexpr auto both_atomics = rights::atomic | rights::nic_atomic;
  if (!includes(rights::all | rights::nic_atomic, access)) {
    return fail(errc::invalid_argument, "the rights are not known");
  }
  if (includes(access | of_region, both_atomics) ||
      (includes(access, rights::nic_atomic) && !includes(of_region, rights::nic_atomic))) {
    return fail(errc::invalid_argument,
                "rights::nic_atomic is a whole region's choice, and excludes rights::atomic");
  }
  return {};
}

result<> check_usable(const_bytes bytes, const region_options& options) {
  if (options.kind != memory_kind::host) {
    return fail(errc::invalid_argument, "the region's memory kind is not known");
  }
  if (const auto allowed = check_rights(options.access, options.access); !allowed) {
    return failure{allowed.error()};
  }
  return address_range::checked(bytes).and_then([&](address_range range) -> result<> {
    if (!may_write(options.access)) {
      return check_readable(range);
    }
    return is_writable(range).and_then([&](bool writable) -> result<> {
      if (!writable) {
        return fail(errc::read_only_memory,
                    fmt::format("the {} bytes at {:#x} are not all writable; ask for rights::none "
                                "or rights::remote_read",
                                range.size(), range.begin));
      }
      return {};
    });
  });
}

} // namespace

bool region_table::entry::is_writable() {
  if (!writable) {
    writable = detail::is_writable(range).value_or(false);
  }
  return *writable;
}

lease region_table::entry::pin_on(const pinner& device) const {
  const auto found = std::ranges::find(pins, &device, &device_pin::first);
  return found == pins.end() ? nullptr : found->second;
}

result<lease> region_table::pin_on(pinner& device, address_range range, bool writable,
                                   rights access) const {
  const auto& counters = setting_.counters;
  return registration_cache::making_room([&] { return device.pin_region(range, writable, access); })
      .map([&](std::unique_ptr<pin> made) {
        return counted(std::move(made), range.pages().size(),
                       {counters, &counters->region_pinned_bytes});
      });
}

result<> region_table::pin_everywhere(entry& added) {
  for (const auto& device : setting_.devices) {
    if (auto pinned =
            pin_on(*device, added.range, added.is_writable(), added.whole->named.access)) {
      added.pins.emplace_back(device.get(), std::move(*pinned));
    } else if (!device->is_gone() && pinned.error().code() != errc::unsupported) {
      return failure{pinned.error()};
    }
  }
  return {};
}

// Pinning and unpinning are slow, so these two do it outside the mutex that transfers take.

void region_table::add_device(const std::shared_ptr<pinner>& device) {
  auto held = std::vector<std::shared_ptr<const void>>{}; // For regions that close meanwhile.
  auto no_new_regions = std::unique_lock{devices_mutex_};
  auto lock = std::unique_lock{mutex_};
  const auto is_listed = [&] { return std::ranges::count(setting_.devices, device) != 0; };
  if (closed_ || device->is_gone() || is_listed()) {
    return;
  }
  setting_.devices.push_back(device);
  no_new_regions.unlock(); // Later ones pin themselves there.
  // However this ends, since a device with some of the regions is better than none.
  const auto at_the_end = std::unique_ptr<pinner, void (*)(pinner*)>{
      device.get(), [](pinner* done) { done->note_caught_up(); }};
  auto generations = std::vector<std::uint64_t>{};
  for (const auto& [generation, each] : by_generation_) {
    generations.push_back(generation);
  }
  for (const auto generation : generations) {
    if (const auto found = by_generation_.find(generation); found != by_generation_.end()) {
      const auto range = found->second->range;
      const bool writable = found->second->is_writable();
      const auto access = found->second->whole->named.access;
      held.push_back(found->second->whole->memory);
      lock.unlock();
      const auto pinned = pin_on(*device, range, writable, access);
      held.push_back(pinned.value_or(nullptr));
      lock.lock();
      if (const auto still = by_generation_.find(generation);
          pinned && still != by_generation_.end() && is_listed()) {
        still->second->pins.emplace_back(device.get(), *pinned);
      }
    }
  }
}

void region_table::forget_device(const pinner& device) {
  auto unpinned = std::vector<lease>{};
  const auto locks = std::scoped_lock{devices_mutex_, mutex_};
  std::erase_if(setting_.devices, [&](const auto& each) { return each.get() == &device; });
  for (const auto& [generation, each] : by_generation_) {
    const auto held = std::ranges::find(each->pins, &device, &device_pin::first);
    if (held != each->pins.end()) {
      unpinned.push_back(std::move(held->second));
      each->pins.erase(held);
    }
    each->atomics_device = each->atomics_device == &device ? nullptr : each->atomics_device;
  }
}

bool region_table::does_atomics(std::uint64_t region, const pinner& device) {
  const auto lock = std::scoped_lock{mutex_};
  const auto found = by_generation_.find(region);
  if (found == by_generation_.end() || device.is_gone()) {
    return false;
  }
  auto*& chosen = found->second->atomics_device;
  chosen = chosen == nullptr ? &device : chosen;
  return chosen == &device;
}

result<> region_table::check_room() const {
  if (entries_.size() >= setting_.limit) {
    return fail(
        errc::limit_reached,
        fmt::format("the domain has {} regions and grants; close some, or raise max_regions",
                    entries_.size()));
  }
  return {};
}

result<region_descriptor> region_table::add(std::shared_ptr<const region_memory> memory,
                                            const region_options& options,
                                            std::shared_ptr<void> domain_use) {
  auto added = std::make_unique<entry>();
  auto& whole = *added->whole;
  const auto bytes = memory->bytes;
  whole.bytes = scattered{bytes};
  whole.memory = std::move(memory);
  whole.alias = options.alias;
  added->domain_use = std::move(domain_use);
  const auto same_devices = std::shared_lock{devices_mutex_};
  return check_usable(bytes, options)
      .and_then([&] {
        added->range = address_range::of(bytes);
        added->writable = may_write(options.access) ? std::optional{true} : std::nullopt;
        return setting_.keys->take_for_region(options.key);
      })
      .and_then([&](held_key key) {
        const bool basic = setting_.keys->mode() == key_mode::basic;
        whole.named = {setting_.incarnation, *key,          0, basic ? added->range.begin : 0,
                       added->range.size(),  options.access};
        added->key = std::move(key);
        return pin_everywhere(*added);
      })
      .and_then([&]() -> result<region_descriptor> {
        const auto lock = std::scoped_lock{mutex_};
        if (closed_) {
          return fail(errc::closed, "the domain is closed");
        }
        if (const auto room = check_room(); !room) {
          return failure{room.error()};
        }
        if (options.alias &&
            !generations_.try_emplace(*options.alias, last_generation_ + 1).second) {
          return fail(errc::key_in_use,
                      fmt::format("alias {} belongs to an open region", *options.alias));
        }
        const auto generation = whole.region = whole.named.generation = ++last_generation_;
        auto& placed = *(by_generation_[generation] = std::move(added));
        by_range_.insert(placed);
        ++setting_.counters->regions;
        entries_[generation] = placed.whole;
        return whole.named;
      });
}

result<region_descriptor> region_table::add_grant(std::uint64_t region,
                                                  const scattered<mutable_bytes>& parts,
                                                  rights access, std::uint64_t holder,
                                                  time_point expires_at) {
  const bool is_list = parts.span_count() > 1;
  if (is_list && includes(access, rights::nic_atomic)) {
    return fail(errc::invalid_argument, "a grant with rights::nic_atomic is one range");
  }
  const auto lock = std::scoped_lock{mutex_};
  const auto found = by_generation_.find(region);
  if (found == by_generation_.end()) {
    return fail(errc::closed, "the region is closed");
  }
  auto& parent = *found->second;
  if (const auto allowed =
          check_rights(access, parent.whole->named.access).and_then([&] { return check_room(); });
      !allowed) {
    return failure{allowed.error()};
  }
  if (may_write(access) && !parent.is_writable()) {
    return fail(errc::read_only_memory);
  }
  const auto added = std::make_shared<region_entry>();
  const bool basic = setting_.keys->mode() == key_mode::basic;
  added->named = {
      setting_.incarnation, *parent.key,
      ++last_generation_,   basic && !is_list ? reinterpret_cast<std::uintptr_t>(parts.data()) : 0,
      parts.size(),         access};
  added->bytes = parts;
  added->expires_at = expires_at;
  added->memory = parent.whole->memory;
  added->holder = holder;
  added->region = region;
  parent.grants.insert(added->named.generation);
  entries_[added->named.generation] = added;
  return added->named;
}

std::vector<std::uint64_t> region_table::remove(std::uint64_t generation) {
  // Unpinned, and given back to the host, outside the lock.
  auto removed = decltype(by_generation_)::node_type{};
  const auto lock = std::scoped_lock{mutex_};
  const auto ended = entries_.extract(generation);
  if (!ended) {
    return {};
  }
  auto generations = std::vector{generation};
  ended.mapped()->revoked = true;
  if (ended.mapped()->region != generation) {
    by_generation_.at(ended.mapped()->region)->grants.erase(generation);
    return generations;
  }
  if (const auto& trailer = ended.mapped()->memory->trailer) {
    trailer->mark_revoked();
  }
  if (const auto alias = ended.mapped()->alias) {
    generations_.erase(*alias);
  }
  removed = by_generation_.extract(generation);
  for (const auto grant : removed.mapped()->grants) {
    entries_.extract(grant).mapped()->revoked = true;
    generations.push_back(grant);
  }
  by_range_.erase(*removed.mapped());
  --setting_.counters->regions;
  return generations;
}

void region_table::close() {
  auto devices_lock = std::unique_lock{devices_mutex_};
  auto lock = std::unique_lock{mutex_};
  closed_ = true;
  setting_.devices.clear();
  devices_lock.unlock();
  while (!by_generation_.empty()) {
    const auto generation = by_generation_.begin()->first;
    lock.unlock();
    remove(generation);
    lock.lock();
  }
}

std::shared_ptr<const region_entry> region_table::find(std::uint64_t generation) {
  const auto lock = std::shared_lock{mutex_};
  const auto found = entries_.find(generation);
  return found != entries_.end() ? found->second : nullptr;
}

std::uint64_t region_table::generation_of(std::uint64_t alias) {
  const auto lock = std::shared_lock{mutex_};
  const auto found = generations_.find(alias);
  return found != generations_.end() ? found->second : 0;
}

result<scattered_span<mutable_bytes>> region_entry::resolve(const remote_range& range,
                                                            rights needed) const {
  if (!includes(named.access, needed)) {
    return fail(errc::access_denied);
  }
  const auto offset = range.address - named.address; // Huge if it is below the start.
  if (offset > named.length || range.length > named.length - offset) {
    return fail(errc::out_of_bounds);
  }
  return bytes.from(offset).first(range.length);
}

lease region_table::find_pin(const pinner& device, const_bytes bytes, bool to_receive) {
  const auto wanted = address_range::of(bytes);
  const auto lock = std::shared_lock{mutex_};
  const auto* found = by_range_.find({wanted.begin, wanted.begin + 1}, [&](const entry& each) {
    return each.writable == true && each.range.contains(wanted) &&
           (!to_receive || includes(each.whole->named.access, rights::local) ||
            includes(each.whole->named.access, rights::remote_write));
  });
  return found == nullptr ? nullptr : found->pin_on(device);
}

lease region_table::pin_of(std::uint64_t region, const pinner& device) {
  const auto lock = std::shared_lock{mutex_};
  const auto found = by_generation_.find(region);
  return found == by_generation_.end() ? nullptr : found->second->pin_on(device);
}

std::shared_ptr<const region_entry> region_table::find_mappable(const_bytes bytes) {
  const auto wanted = address_range::of(bytes);
  const auto lock = std::shared_lock{mutex_};
  const auto* found = by_range_.find({wanted.begin, wanted.begin + 1}, [&](const entry& each) {
    return each.whole->memory->file && each.range.contains(wanted);
  });
  return found == nullptr ? nullptr : found->whole;
}

} // namespace weft::detail
