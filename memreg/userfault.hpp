#pragma once

#include <optional>

#include "base/descriptor.hpp"
#include "memreg/address_space.hpp"
#include "memreg/mapping.hpp"

namespace weft::detail {

/// A userfaultfd that reports changes of mappings, and never a page fault: ranges are registered
/// in write-protect mode, and no page is ever protected. It needs no privilege.
///
/// The thread that changes a registered range sleeps until its event has been read. Any thread.
class userfault {
public:
  [[nodiscard]] static result<userfault> open();

  [[nodiscard]] int handle() const noexcept { return file_.get(); }

  /// These take whole pages. Registering again does no harm, and is needed after a new mmap.
  [[nodiscard]] result<> add(address_range pages) const;
  void remove(address_range pages) const noexcept;

  /// The next range that was unmapped, moved away or discarded. It never blocks or allocates.
  [[nodiscard]] std::optional<address_range> next_event() const noexcept;

  /// False from before a registered range changes until after its event has been read. Meanwhile
  /// another thread may already have mapped that address again.
  [[nodiscard]] bool settled() const noexcept;

  /// A request that is not even valid makes a probe of half the cost, if the kernel looks for a
  /// pending event first. To find out, one thread causes an event, and the reader tries meanwhile.
  void cause_event() const noexcept;
  void try_quick_probe() noexcept;

  /// Unregisters everything, and lets go of the threads that sleep on an event.
  void close() noexcept { file_ = {}; }

private:
  userfault() = default;

  [[nodiscard]] bool is_pending(std::size_t probed_bytes) const noexcept;

  mapping probe_page_;
  descriptor file_; ///< Closed first, or unmapping that page would wait for a reader.
  bool quick_probe_works_ = false;
};

} // namespace weft::detail
