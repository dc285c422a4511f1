#include "memreg/registration_cache.hpp"

namespace weft::detail {

// A region table asks this only when a device cannot pin, and the fuzzers have no device. The real
// one would bring the cache and its notifiers into the build.
bool registration_cache::evict_anywhere(std::size_t /*count*/) {
  return false;
}

} // namespace weft::detail
