#include <weft/domain.hpp>
#include <weft/region.hpp>

#include <sys/mman.h>

#include <array>
#include <limits>

#include <fmt/core.h>

#include "api/range_errors.hpp"
#include "base/exhaustion.hpp"
#include "base/fork.hpp"
#include "memreg/arena.hpp"
#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/session/region_access.hpp"

namespace weft {
namespace detail {

/// A region's or a grant's place in its domain's table, which it leaves when it is destroyed.
class table_entry {
public:
  table_entry(std::shared_ptr<domain_state> domain, const region_descriptor& descriptor,
              std::weak_ptr<endpoint_state> granted_to = {}) noexcept
      : owner{std::move(domain)}, named{descriptor}, holder{std::move(granted_to)} {}
  table_entry(const table_entry&) = delete;
  table_entry& operator=(const table_entry&) = delete;
  ~table_entry() { std::ignore = detail::revoke(owner, named.generation, {}); }

  [[nodiscard]] pending<void> revoke(std::uint64_t context) const {
    return pending<void>{{.what = opcode::revoke,
                          .peer = holder.lock(),
                          .options = {.context = context},
                          .first = named.generation,
                          .home = owner}};
  }

  const std::shared_ptr<domain_state> owner;
  const region_descriptor named;
  const std::weak_ptr<endpoint_state> holder; ///< Of a grant.
};

/// What is behind a weft::region.
class region_state {
public:
  [[nodiscard]] static result<std::shared_ptr<region_state>> open(
      const std::shared_ptr<domain_state>& owner, region_memory memory,
      const region_options& options) {
    const auto shared = std::make_shared<const region_memory>(std::move(memory));
    return owner->use().and_then([&](std::shared_ptr<void> use) {
      return owner->regions()
          .add(shared, options, std::move(use))
          .map([&](const region_descriptor& named) {
            return make_process_owned<region_state>(owner, shared, named);
          });
    });
  }

  region_state(std::shared_ptr<domain_state> domain, std::shared_ptr<const region_memory> held,
               const region_descriptor& descriptor)
      : entry{std::move(domain), descriptor},
        memory{std::move(held)},
        parts{address_range::of(memory->bytes)} {}

  table_entry entry;
  const std::shared_ptr<const region_memory> memory;
  arena parts;
};

namespace {

result<scattered<mutable_bytes>> spans_in(mutable_bytes whole,
                                          std::span<const region_range> ranges) {
  return check_list_length("range", ranges.size()).and_then([&] {
    return build_list([&]() -> result<scattered<mutable_bytes>> {
      auto parts = scattered<mutable_bytes>{};
      for (std::size_t index = 0; index < ranges.size(); ++index) {
        const auto [offset, length] = ranges[index];
        if (const auto inside = check_bounds(offset, length, whole.size()); !inside) {
          return at_index("range", index, inside.error());
        }
        if (length > ~parts.size()) {
          return at_index("range", index, error{errc::length_overflow});
        }
        parts.join(whole.subspan(offset, length));
      }
      return parts;
    });
  });
}

} // namespace

/// What is behind a weft::grant.
class grant_state : public table_entry {
public:
  using table_entry::table_entry;
};

} // namespace detail

result<region> domain::register_region(std::span<std::byte> bytes,
                                       const region_options& options) const {
  return detail::set_up([&] {
           return detail::region_state::open(state_, {bytes, options.owner}, options);
         })
      .map([](auto state) { return region{std::move(state)}; });
}

result<region> domain::allocate_region(std::size_t size, const region_options& options) const {
  if (size == 0) {
    return detail::fail(errc::invalid_argument, "a region cannot be empty");
  }
  if (size > std::numeric_limits<std::size_t>::max() / 2) {
    return detail::fail(errc::length_overflow, fmt::format("no region can have {} bytes", size));
  }
  // A peer that maps it can read all of it, so only if peers may do that anyway.
  const bool is_mappable = includes(options.access, rights::remote_read);
  const auto file_bytes = is_mappable ? detail::trailer_layout::file_bytes(size) : size;
  const auto open = [&](detail::sealed_memory made) {
    const auto bytes = std::span{made.memory.get(), size};
    ::madvise(bytes.data(), file_bytes, MADV_DOFORK); // It is the host's memory, and not weft's.

    if (!is_mappable) {
      return detail::region_state::open(state_, {bytes, made.memory}, options);
    }
    return detail::region_state::open(state_,
                                      {bytes, made.memory, std::move(made.file),
                                       std::make_shared<detail::region_trailer>(made.memory, size)},
                                      options);
  };
  return detail::set_up([&] { return detail::create_sealed(file_bytes).and_then(open); })
      .map([](auto state) { return region{std::move(state)}; });
}

region::region(std::shared_ptr<detail::region_state> state) noexcept : state_{std::move(state)} {}

std::span<std::byte> region::bytes() const noexcept {
  return state_->memory->bytes;
}

const region_descriptor& region::descriptor() const noexcept {
  return state_->entry.named;
}

result<region_slice> region::slice(std::size_t offset, std::size_t length) const {
  if (const auto inside = detail::check_bounds(offset, length, bytes().size()); !inside) {
    return detail::failure{inside.error()};
  }
  auto part = region_slice{};
  part.owner_ = state_;
  part.bytes_ = bytes().subspan(offset, length);
  part.offset_ = offset;
  return part;
}

result<region_slice> region::allocate(std::size_t size) const {
  return detail::set_up([&]() -> result<region_slice> {
    const auto taken = state_->parts.allocate(size);
    if (!taken) {
      return detail::fail(errc::limit_reached,
                          fmt::format("the region has no free stretch of {} bytes", size));
    }
    auto part = *slice(static_cast<std::size_t>(taken->data() - bytes().data()), size);
    part.owner_ = {taken->data(),
                   detail::unless_inherited([state = state_, range = *taken](void* /*start*/) {
                     const auto whole = detail::critical_section{};
                     state->parts.release(range);
                   })};
    return part;
  });
}

result<grant> region::grant(const endpoint& holder, std::size_t offset, std::size_t length,
                            rights access) const {
  return slice(offset, length).and_then([&](const region_slice& /*it fits*/) {
    return grant(holder, std::array{region_range{offset, length}}, access);
  });
}

result<grant> region::grant(const endpoint& holder, std::span<const region_range> ranges,
                            rights access, const grant_options& options) const {
  const auto& owner = state_->entry.owner;
  if (!holder || &detail::endpoint_state::of(holder).domain() != owner.get()) {
    return detail::fail(errc::invalid_argument,
                        "a grant is for an endpoint of the region's domain");
  }
  const auto parts = detail::spans_in(bytes(), ranges);
  if (!parts) {
    return detail::failure{parts.error()};
  }
  auto& peer = detail::endpoint_state::of(holder);
  const auto expires_at = options.expires_after
                              ? detail::after(peer.loop().events().now(), *options.expires_after)
                              : detail::never;
  return detail::set_up([&] {
    return owner->regions()
        .add_grant(descriptor().generation, *parts, access, peer.serial(), expires_at)
        .map([&](const region_descriptor& named) {
          auto made = weft::grant{
              detail::make_process_owned<detail::grant_state>(owner, named, peer.weak_from_this())};
          detail::revoke_at(expires_at, owner, named.generation, peer.shard());
          return made;
        });
  });
}

pending<void> region::revoke() const {
  return revoke(0);
}

pending<void> region::revoke(std::uint64_t context) const {
  return state_->entry.revoke(context);
}

grant::grant(std::shared_ptr<detail::grant_state> state) noexcept : state_{std::move(state)} {}

const region_descriptor& grant::descriptor() const noexcept {
  return state_->named;
}

pending<void> grant::revoke() const {
  return revoke(0);
}

pending<void> grant::revoke(std::uint64_t context) const {
  return state_->revoke(context);
}

} // namespace weft
