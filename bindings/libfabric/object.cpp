#include "object.hpp"

namespace weft::libfabric {
namespace {

int close_object(fid* handle) {
  auto& closed = owner_of<object>(handle);
  if (closed.users != 0) {
    return -FI_EBUSY;
  }
  delete &closed;
  return 0;
}

int bind_objects(fid* handle, fid* other, std::uint64_t flags) {
  auto* bound = object::behind(other);
  return bound != nullptr ? owner_of<object>(handle).bind(*bound, flags) : -FI_EINVAL;
}

} // namespace

fi_ops* object::base_ops() noexcept {
  static auto ops = fi_ops{.size = sizeof(fi_ops),
                           .close = entry_point<close_object>,
                           .bind = entry_point<bind_objects>,
                           .control = method<object, &object::control>,
                           .ops_open = unsupported,
                           .tostr = nullptr,
                           .ops_set = unsupported};
  return &ops;
}

object* object::behind(const fid* handle) noexcept {
  return handle != nullptr && handle->ops == base_ops() ? &owner_of<object>(handle) : nullptr;
}

} // namespace weft::libfabric
