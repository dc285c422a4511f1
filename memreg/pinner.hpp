#pragma once

#include <atomic>
#include <memory>

#include <weft/region.hpp>
#include "base/interface.hpp"
#include "memreg/address_space.hpp"

namespace weft::detail {

/// Pages that a device holds in place. Only that of pin_region() can give peers access.
class pin : public interface {};

/// Keeps a pin for as long as an operation may touch its memory, whatever becomes of the cache
/// entry or the region that it came from.
using lease = std::shared_ptr<const pin>;

/// A device under one protection domain. Any thread.
class pinner : public interface {
public:
  /// Says `memlock_limit` if that is what stands in the way.
  [[nodiscard]] virtual result<std::unique_ptr<pin>> pin_memory(address_range range,
                                                                bool writable) = 0;

  /// The same for a whole region. A device that cannot open it to one peer at a time makes this one
  /// pin serve them all, with the region's rights. Both say `unsupported` if the kernel will not
  /// pin that kind of memory.
  [[nodiscard]] virtual result<std::unique_ptr<pin>> pin_region(address_range range, bool writable,
                                                                rights /*access*/) {
    return pin_memory(range, writable);
  }

  /// It has been removed from the machine, and pins nothing more.
  [[nodiscard]] virtual bool is_gone() const noexcept { return false; }

  /// Whether the regions that were there before the device have been pinned on it. A link through
  /// it before that would register them again, or refuse its peer their keys.
  [[nodiscard]] bool has_caught_up() const noexcept { return has_caught_up_; }
  void note_caught_up() noexcept { has_caught_up_ = true; }

private:
  std::atomic<bool> has_caught_up_{false};
};

/// Has `gauge` count `size` for as long as the pin lasts.
[[nodiscard]] inline lease counted(std::unique_ptr<pin> made, std::size_t size,
                                   std::shared_ptr<std::atomic<std::uint64_t>> gauge) {
  *gauge += size;
  return {made.release(), [size, gauge = std::move(gauge)](const pin* ended) {
            delete ended;
            *gauge -= size;
          }};
}

} // namespace weft::detail
