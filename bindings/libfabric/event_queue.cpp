#include "event_queue.hpp"

#include <algorithm>

#include "attributes.hpp"

namespace weft::libfabric {

int event_queue::open(fid_fabric* parent, fi_eq_attr* attr, fid_eq** opened, void* context) {
  if (attr == nullptr || (attr->flags & ~(FI_WRITE | FI_AFFINITY)) != 0) {
    return -FI_EINVAL;
  }
  if (!supports(attr->wait_obj)) {
    return -FI_ENOSYS;
  }
  *opened = &(new event_queue{owner_of<fabric>(parent), *attr, context})->facade_.seen;
  return 0;
}

event_queue::event_queue(fabric& parent, const fi_eq_attr& attr, void* context)
    : waitable{attr.wait_obj},
      facade_{*this, FI_CLASS_EQ, context},
      fabric_{parent},
      limit_{std::max(attr.size, max_queue_depth)} {
  static auto ops = fi_ops_eq{
      .size = sizeof(fi_ops_eq),
      .read = method<event_queue, &event_queue::read>,
      .readerr = [](fid_eq* /*queue*/, fi_eq_err_entry* /*entry*/,
                    std::uint64_t /*flags*/) -> ssize_t { return -FI_EAGAIN; },
      .write = method<event_queue, &event_queue::write>,
      .sread = method<event_queue, &event_queue::wait_and_read>,
      .strerror = [](fid_eq* /*queue*/, int code, const void* text, char* buffer,
                     std::size_t size) { return describe_failure(code, text, buffer, size); }};
  facade_.seen.ops = &ops;
}

ssize_t event_queue::take(std::uint32_t* kind, void* buffer, std::size_t size,
                          std::uint64_t flags) {
  if (events_.empty()) {
    return -FI_EAGAIN;
  }
  const auto& oldest = events_.front();
  const auto length = oldest.bytes.size();
  if (length > size) {
    return -FI_ETOOSMALL;
  }
  *kind = oldest.kind;
  std::ranges::copy(oldest.bytes, static_cast<std::byte*>(buffer));
  if ((flags & FI_PEEK) == 0) {
    events_.pop_front();
  }
  return static_cast<ssize_t>(length);
}

ssize_t event_queue::read(std::uint32_t* kind, void* buffer, std::size_t size,
                          std::uint64_t flags) {
  const auto lock = std::scoped_lock{mutex};
  return take(kind, buffer, size, flags);
}

ssize_t event_queue::wait_and_read(std::uint32_t* kind, void* buffer, std::size_t size,
                                   int timeout_ms, std::uint64_t flags) {
  ssize_t taken = -FI_EAGAIN;
  const int waited = wait(timeout_ms, [&] {
    taken = take(kind, buffer, size, flags);
    return taken != -FI_EAGAIN;
  });
  return waited == -FI_EINVAL ? waited : taken;
}

ssize_t event_queue::write(std::uint32_t kind, const void* buffer, std::size_t size,
                           std::uint64_t /*flags*/) {
  const auto lock = std::scoped_lock{mutex};
  if (events_.size() >= limit_) {
    return -FI_EAGAIN;
  }
  const auto* bytes = static_cast<const std::byte*>(buffer);
  events_.push_back({kind, {bytes, bytes + size}});
  wake_waiters();
  return static_cast<ssize_t>(size);
}

} // namespace weft::libfabric
