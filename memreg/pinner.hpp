#pragma once

#include <atomic>
#include <memory>

#include "base/interface.hpp"
#include "memreg/address_space.hpp"

namespace weft::detail {

/// Pages that a device holds in place. It gives no peer access to them.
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

  /// It has been removed from the machine, and pins nothing more.
  [[nodiscard]] virtual bool is_gone() const noexcept { return false; }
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
