#include "base/bytes.hpp"

#include <algorithm>
#include <array>

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define WEFT_VECTOR_COPY
#include <cpuid.h>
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

/// The size below which copy_by_vectors() beats glibc, which uses `rep movsb`.
///
/// AMD's is slow to start. On Zen 3 it is also up to eight times slower if the target lies a few
/// bytes further into its page than the source, as heap memory does from a mapping. From Zen 5, a
/// long one takes lines from another core twice as fast as vectors do.
std::size_t find_vector_limit() noexcept {
  constexpr unsigned zen_5 = 0x1a;
  __builtin_cpu_init();
  if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx2")) {
    return 0;
  }
  auto registers = std::array<unsigned, 4>{};
  __cpuid(1, registers[0], registers[1], registers[2], registers[3]);
  const auto family = ((registers[0] >> 8U) & 0xfU) + ((registers[0] >> 20U) & 0xffU);
  return family >= zen_5 ? std::size_t{16} << 10U : ~std::size_t{0};
}

const std::size_t vector_limit_bytes = find_vector_limit();

/// Loads all of the line first. A load waits for an earlier store at the same offset in a page, and
/// waiting for a part of an uncached line makes the copy ten times slower.
inline void copy_line_uncached(std::byte* target, const std::byte* source) noexcept {
  const auto* from = reinterpret_cast<const __m128i*>(source);
  const auto first = _mm_loadu_si128(from);
  const auto second = _mm_loadu_si128(from + 1);
  const auto third = _mm_loadu_si128(from + 2);
  const auto fourth = _mm_loadu_si128(from + 3);
  auto* to = reinterpret_cast<__m128i*>(target);
  _mm_stream_si128(to, first);
  _mm_stream_si128(to + 1, second);
  _mm_stream_si128(to + 2, third);
  _mm_stream_si128(to + 3, fourth);
}

} // namespace
#endif

void copy_uncached(std::byte* target, const_bytes source,
                   [[maybe_unused]] const_bytes next) noexcept {
  std::size_t offset = 0;
#ifdef WEFT_VECTOR_COPY
  constexpr std::size_t line_bytes = 64;
  const auto ahead_bytes = std::min<std::size_t>(source.size(), 4096);
  offset = std::min(source.size(), -reinterpret_cast<std::uintptr_t>(target) % line_bytes);
  copy_bytes(target, source.first(offset));
  for (; offset + line_bytes <= source.size(); offset += line_bytes) {
    if (const auto ahead = offset + ahead_bytes; ahead < source.size()) {
      __builtin_prefetch(source.data() + ahead, 0, 2);
    } else if (ahead - source.size() < next.size()) {
      __builtin_prefetch(next.data() + (ahead - source.size()), 0, 2);
    }
    copy_line_uncached(target + offset, source.data() + offset);
  }
#endif
  copy_bytes(target + offset, source.subspan(offset));
}

void end_uncached_copies() noexcept {
#ifdef WEFT_VECTOR_COPY
  _mm_sfence();
#endif
}

void copy_long(std::byte* target, const_bytes source) noexcept {
#ifdef WEFT_VECTOR_COPY
  if (source.size() < vector_limit_bytes) {
    return copy_by_vectors(target, source);
  }
#endif
  std::memcpy(target, source.data(), source.size());
}

} // namespace weft::detail
