#include "memreg/region_table.hpp"

#include <fmt/core.h>

#include "base/failure.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {
namespace {

bool may_write(rights access) noexcept {
  return !includes(rights::remote_read, access);
}

result<memory_traits> check_usable(const_bytes bytes, const region_options& options) {
  if (options.kind != memory_kind::host || !includes(rights::all, options.access)) {
    return fail(errc::invalid_argument, "the region's memory kind or rights are not known");
  }
  return address_range::checked(bytes).and_then([&](address_range range) {
    return traits_of(range).and_then([&](memory_traits traits) -> result<memory_traits> {
      if (may_write(options.access) && !traits.writable) {
        return fail(errc::read_only_memory,
                    fmt::format("the {} bytes at {:#x} are not all writable; ask for rights::none "
                                "or rights::remote_read",
                                range.size(), range.begin));
      }
      return traits;
    });
  });
}

} // namespace

result<> region_table::pin_everywhere(entry& added) {
  auto lock = std::unique_lock{mutex_};
  const auto devices = setting_.devices;
  lock.unlock(); // Pinning takes long, and transfers look regions up meanwhile.
  const auto& counters = setting_.counters;
  for (const auto& device : devices) {
    auto made = registration_cache::making_room(
        [&] { return device->pin_memory(added.range, added.writable); });
    if (!made) {
      return failure{made.error()};
    }
    added.pins.emplace_back(device.get(), counted(std::move(*made), added.range.pages().size(),
                                                  {counters, &counters->region_pinned_bytes}));
  }
  return {};
}

result<region_descriptor> region_table::add(std::shared_ptr<const region_memory> memory,
                                            const region_options& options) {
  auto added = std::make_unique<entry>();
  added->memory = std::move(memory);
  return check_usable(added->memory->bytes, options)
      .and_then([&](memory_traits traits) {
        added->range = address_range::of(added->memory->bytes);
        added->writable = traits.writable;
        return setting_.keys->take_for_region(options.key);
      })
      .and_then([&](held_key key) {
        const bool basic = setting_.keys->mode() == key_mode::basic;
        added->named = {setting_.incarnation, *key,          0, basic ? added->range.begin : 0,
                        added->range.size(),  options.access};
        added->key = std::move(key);
        return pin_everywhere(*added);
      })
      .and_then([&]() -> result<region_descriptor> {
        const auto lock = std::scoped_lock{mutex_};
        if (closed_) {
          return fail(errc::closed, "the domain is closed");
        }
        const auto generation = added->named.generation = ++setting_.first_generation;
        auto& placed = *(by_generation_[generation] = std::move(added));
        by_range_.insert(placed);
        ++setting_.counters->regions;
        return placed.named;
      });
}

void region_table::remove(std::uint64_t generation) {
  auto removed = decltype(by_generation_)::node_type{}; // Unpinned outside the lock.
  const auto lock = std::scoped_lock{mutex_};
  removed = by_generation_.extract(generation);
  if (removed) {
    by_range_.erase(*removed.mapped());
    --setting_.counters->regions;
  }
}

void region_table::close() {
  auto lock = std::unique_lock{mutex_};
  closed_ = true;
  setting_.devices.clear();
  while (!by_generation_.empty()) {
    const auto generation = by_generation_.begin()->first;
    lock.unlock();
    remove(generation);
    lock.lock();
  }
}

result<mutable_bytes> region_table::resolve(const remote_range& named, rights needed) {
  const auto lock = std::scoped_lock{mutex_};
  const auto found = by_generation_.find(named.generation);
  if (named.incarnation != setting_.incarnation || found == by_generation_.end() ||
      found->second->named.key != named.key) {
    return fail(errc::invalid_key);
  }
  const auto& held = found->second->named;
  if (!includes(held.access, needed)) {
    return fail(errc::access_denied);
  }
  const auto offset = named.address - held.address; // Huge if it is below the start.
  if (offset > held.length || named.length > held.length - offset) {
    return fail(errc::out_of_bounds);
  }
  return found->second->memory->bytes.subspan(offset, named.length);
}

lease region_table::find_pin(const pinner& device, const_bytes bytes, bool to_receive) {
  const auto wanted = address_range::of(bytes);
  const auto lock = std::scoped_lock{mutex_};
  const auto* found = by_range_.find({wanted.begin, wanted.begin + 1}, [&](const entry& each) {
    return each.writable && each.range.contains(wanted) &&
           (!to_receive || includes(each.named.access, rights::local) ||
            includes(each.named.access, rights::remote_write));
  });
  if (found == nullptr) {
    return nullptr;
  }
  const auto pinned =
      std::ranges::find(found->pins, &device, [](auto& each) { return each.first; });
  return pinned == found->pins.end() ? nullptr : pinned->second;
}

std::shared_ptr<const region_memory> region_table::find_mappable(const_bytes bytes) {
  const auto wanted = address_range::of(bytes);
  const auto lock = std::scoped_lock{mutex_};
  const auto* found = by_range_.find({wanted.begin, wanted.begin + 1}, [&](const entry& each) {
    return each.memory->file && each.range.contains(wanted);
  });
  return found == nullptr ? nullptr : found->memory;
}

} // namespace weft::detail
