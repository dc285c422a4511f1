#include "base/bytes.hpp"

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define WEFT_VECTOR_COPY
#include <immintrin.h>
#endif

namespace weft::detail {

#ifdef WEFT_VECTOR_COPY
namespace {

using copy_vector = __m256i;

[[gnu::target("avx2")]] inline void copy_vector_at(std::byte* target, const std::byte* source,
                                                   std::size_t offset) noexcept {
  _mm256_storeu_si256(reinterpret_cast<copy_vector*>(target + offset),
                      _mm256_loadu_si256(reinterpret_cast<const copy_vector*>(source + offset)));
}

/// Forwards, with aligned stores. The first and the last step overlap their neighbours.
[[gnu::target("avx2")]] void copy_by_vectors(std::byte* target, const_bytes source) noexcept {
  constexpr auto step = 4 * sizeof(copy_vector);
  copy_vector_at(target, source.data(), 0);
  auto offset = -reinterpret_cast<std::uintptr_t>(target) % sizeof(copy_vector);
  for (; offset + step <= source.size(); offset += step) {
    copy_vector_at(target, source.data(), offset);
    copy_vector_at(target, source.data(), offset + sizeof(copy_vector));
    copy_vector_at(target, source.data(), offset + 2 * sizeof(copy_vector));
    copy_vector_at(target, source.data(), offset + 3 * sizeof(copy_vector));
  }
  std::memcpy(target + source.size() - step, source.last(step).data(), step);
}

} // namespace
#endif

void copy_long(std::byte* target, const_bytes source) noexcept {
#ifdef WEFT_VECTOR_COPY
  // glibc uses `rep movsb` from here on. AMD's is slow to start, and on Zen 3 is up to eight times
  // slower if the target lies a few bytes further into its page than the source, as heap memory
  // does from a mapping.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
    return copy_by_vectors(target, source);
  }
#endif
  std::memcpy(target, source.data(), source.size());
}

} // namespace weft::detail
