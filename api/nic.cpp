#include <weft/nic.hpp>

#include "runtime/domain/nic_pool.hpp"

namespace weft {

nic_info nic::info() const {
  return allocation_ ? allocation_->info() : nic_info{};
}

} // namespace weft
