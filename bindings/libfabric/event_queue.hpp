#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include <rdma/fi_eq.h>

#include "fabric.hpp"
#include "waitable.hpp"

namespace weft::libfabric {

/// fi_eq(3). The provider's control operations all finish in their calls, so the only events are
/// those that the program writes.
class event_queue final : public waitable {
public:
  [[nodiscard]] static int open(fid_fabric* parent, fi_eq_attr* attr, fid_eq** opened,
                                void* context);

  event_queue(fabric& parent, const fi_eq_attr& attr, void* context);

private:
  struct event {
    std::uint32_t kind = 0;
    std::vector<std::byte> bytes;
  };

  ssize_t read(std::uint32_t* kind, void* buffer, std::size_t size, std::uint64_t flags);
  ssize_t wait_and_read(std::uint32_t* kind, void* buffer, std::size_t size, int timeout_ms,
                        std::uint64_t flags);
  ssize_t write(std::uint32_t kind, const void* buffer, std::size_t size, std::uint64_t flags);

  // Under the mutex.
  ssize_t take(std::uint32_t* kind, void* buffer, std::size_t size, std::uint64_t flags);
  bool has_news() override { return !events_.empty(); }

  facade<fid_eq> facade_;
  use<fabric> fabric_;
  std::size_t limit_;
  std::deque<event> events_;
};

} // namespace weft::libfabric
