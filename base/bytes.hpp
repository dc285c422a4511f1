#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace weft::detail {

static_assert(std::endian::native == std::endian::little,
              "frames are copied as they lie in memory");

using const_bytes = std::span<const std::byte>;
using mutable_bytes = std::span<std::byte>;

template <class T>
  requires std::is_trivially_copyable_v<T>
[[nodiscard]] T load(const std::byte* source) noexcept {
  auto value = T{};
  std::memcpy(static_cast<void*>(&value), source, sizeof value);
  return value;
}

template <class T>
  requires std::is_trivially_copyable_v<T>
void store(std::byte* target, const T& value) noexcept {
  std::memcpy(target, &value, sizeof value);
}

template <class T>
[[nodiscard]] const_bytes bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span{&value, 1});
}

/// Starts taking a cache line from other cores, `ahead` bytes past `place`. It need not be mapped.
inline void prefetch_to_write(const void* place, std::size_t ahead) noexcept {
  const auto line = reinterpret_cast<std::uintptr_t>(place) + ahead;
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(line)); // The builtin asks only to read, unless -mprfchw is given.
#else
  __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
#endif
}

/// Up to this size, glibc's memcpy by default does not use `rep movsb`.
inline constexpr std::size_t max_short_copy_bytes = 2048;

/// For more than that.
void copy_long(std::byte* target, const_bytes source) noexcept;

/// Copies without bringing `target` into the cache, which spares reading its old bytes from memory.
/// `next` is what the caller will copy afterwards, and is prefetched. Other cores see the bytes
/// only after end_uncached_copies().
void copy_uncached(std::byte* target, const_bytes source, const_bytes next) noexcept;
void end_uncached_copies() noexcept;

/// memcpy that allows an empty source with a null pointer, and spares the call for tiny ones.
/// Gives the end of what it wrote.
inline std::byte* copy_bytes(std::byte* target, const_bytes source) noexcept {
  const auto size = source.size();
  if (size >= 8 && size <= 16) {
    std::memcpy(target, source.data(), 8);
    std::memcpy(target + size - 8, source.data() + size - 8, 8);
  } else if (size > max_short_copy_bytes) {
    copy_long(target, source);
  } else if (size != 0) {
    std::memcpy(target, source.data(), size);
  }
  return target + size;
}

} // namespace weft::detail
