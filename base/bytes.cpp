#include "base/bytes.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// AMD's `rep movsb` is slow to start: below this size, a loop of vectors is much quicker.
std::size_t string_copy_pays_from() noexcept {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") ? std::size_t{32} << 10U : 0;
#else
  return 0;
#endif
}

} // namespace

void copy_long(std::byte* target, const_bytes source) noexcept {
  const auto piece = source.size() < string_copy_pays_from() ? copy_piece_bytes : source.size();
  for (std::size_t done = 0; done < source.size(); done += piece) {
    std::memcpy(target + done, source.data() + done, std::min(piece, source.size() - done));
  }
}

} // namespace weft::detail
