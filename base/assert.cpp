#include "base/assert.hpp"

#include <cstdio>
#include <cstdlib>

namespace weft::detail {

void invariant_failed(const char* condition, const char* file, int line) noexcept {
  std::fprintf(stderr, "%s:%d: weft's invariant does not hold: %s\n", file, line, condition);
  std::abort();
}

} // namespace weft::detail
