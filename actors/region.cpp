#include <weft/domain.hpp>
#include <weft/region.hpp>

#include <sys/mman.h>

#include <limits>

#include <fmt/core.h>

#include "actors/domain_state.hpp"
#include "memreg/arena.hpp"

namespace weft {
namespace detail {

/// What is behind a weft::region.
class region_state {
public:
  [[nodiscard]] static result<std::shared_ptr<region_state>> open(
      const std::shared_ptr<domain_state>& home, region_memory memory,
      const region_options& options) {
    const auto shared = std::make_shared<const region_memory>(std::move(memory));
    return home->use().and_then([&](std::shared_ptr<void> use) {
      return home->regions().add(shared, options).map([&](const region_descriptor& named) {
        return std::make_shared<region_state>(home, std::move(use), shared, named);
      });
    });
  }

  region_state(std::shared_ptr<domain_state> home, std::shared_ptr<void> use,
               std::shared_ptr<const region_memory> held, const region_descriptor& descriptor)
      : memory{std::move(held)},
        named{descriptor},
        parts{address_range::of(memory->bytes)},
        home_{std::move(home)},
        use_{std::move(use)} {}
  region_state(const region_state&) = delete;
  region_state& operator=(const region_state&) = delete;
  ~region_state() { close(); }

  void close() {
    home_->regions().remove(named.generation);
    const auto lock = std::scoped_lock{mutex_};
    use_.reset();
  }

  const std::shared_ptr<const region_memory> memory;
  const region_descriptor named;
  arena parts;

private:
  std::shared_ptr<domain_state> home_;
  std::mutex mutex_;
  std::shared_ptr<void> use_;
};

} // namespace detail

result<region> domain::register_region(std::span<std::byte> bytes,
                                       const region_options& options) const {
  return detail::region_state::open(state_, {bytes, options.owner}, options).map([](auto state) {
    return region{std::move(state)};
  });
}

result<region> domain::allocate_region(std::size_t size, const region_options& options) const {
  if (size == 0) {
    return detail::fail(errc::invalid_argument, "a region cannot be empty");
  }
  if (size > std::numeric_limits<std::size_t>::max() / 2) {
    return detail::fail(errc::length_overflow, fmt::format("no region can have {} bytes", size));
  }
  return detail::create_sealed(size)
      .and_then([&](detail::sealed_memory made) {
        const auto bytes = std::span{made.memory.get(), size};
        ::madvise(bytes.data(), size, MADV_DOFORK); // It is the host's memory, and not weft's.
        // A peer that maps it can read all of it, so only if peers may do that anyway.
        auto file = includes(options.access, rights::remote_read) ? std::move(made.file)
                                                                  : detail::descriptor{};
        return detail::region_state::open(state_, {bytes, made.memory, std::move(file)}, options);
      })
      .map([](auto state) { return region{std::move(state)}; });
}

region::region(std::shared_ptr<detail::region_state> state) noexcept : state_{std::move(state)} {}

std::span<std::byte> region::bytes() const noexcept {
  return state_->memory->bytes;
}

const region_descriptor& region::descriptor() const noexcept {
  return state_->named;
}

result<region_slice> region::slice(std::size_t offset, std::size_t length) const {
  if (offset > bytes().size() || length > bytes().size() - offset) {
    return detail::fail(errc::out_of_bounds,
                        fmt::format("{} bytes from offset {} do not fit a region of {}", length,
                                    offset, bytes().size()));
  }
  auto part = region_slice{};
  part.owner_ = state_;
  part.bytes_ = bytes().subspan(offset, length);
  part.offset_ = offset;
  return part;
}

result<region_slice> region::allocate(std::size_t size) const {
  const auto taken = state_->parts.allocate(size);
  if (!taken) {
    return detail::fail(errc::limit_reached,
                        fmt::format("the region has no free stretch of {} bytes", size));
  }
  auto part = *slice(static_cast<std::size_t>(taken->data() - bytes().data()), size);
  part.owner_ = {taken->data(), [state = state_, range = *taken](void* /*start*/) {
                   state->parts.release(range);
                 }};
  return part;
}

void region::close() const {
  state_->close();
}

} // namespace weft
