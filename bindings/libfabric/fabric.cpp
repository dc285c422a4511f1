#include "fabric.hpp"

#include <span>

#include "attributes.hpp"
#include "domain.hpp"
#include "event_queue.hpp"
#include "provider.hpp"
#include "waitable.hpp"

namespace weft::libfabric {
namespace {

int try_wait(fid_fabric* /*fabric*/, fid** handles, int count) {
  for (const auto* handle : std::span{handles, static_cast<std::size_t>(count)}) {
    auto* each = dynamic_cast<waitable*>(object::behind(handle));
    if (const int outcome = each != nullptr ? each->try_wait() : -FI_EINVAL; outcome != 0) {
      return outcome;
    }
  }
  return 0;
}

} // namespace

fabric::fabric(void* context) noexcept : facade_{*this, FI_CLASS_FABRIC, context} {
  static auto ops = fi_ops_fabric{.size = sizeof(fi_ops_fabric),
                                  .domain = entry_point<domain::open>,
                                  .passive_ep = unsupported,
                                  .eq_open = entry_point<event_queue::open>,
                                  .wait_open = unsupported,
                                  .trywait = entry_point<try_wait>,
                                  .domain2 = unsupported};
  facade_.seen.ops = &ops;
}

int open_fabric(fi_fabric_attr* attr, fid_fabric** opened, void* context) {
  if (attr->name != provider_name) {
    return -FI_ENODATA;
  }
  *opened = (new fabric{context})->handle();
  return 0;
}

} // namespace weft::libfabric
