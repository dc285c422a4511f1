#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "support/results.hpp"

namespace weft::test {

inline const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

/// A mapping that a test is free to change. What lies at its address is unmapped with it.
class pages {
public:
  explicit pages(std::size_t size, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1)
      : bytes_{map(quiet_place(size), size, flags, file), size} {}
  pages(const pages&) = delete;
  pages& operator=(const pages&) = delete;
  ~pages() { unmap(); }

  static std::byte* map(std::byte* where, std::size_t size, int flags, int file = -1) {
    void* start = mmap(where, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (start == MAP_FAILED) {
      fail("mmap failed");
    }
    return static_cast<std::byte*>(start);
  }

  static void map_over(std::span<std::byte> part) {
    map(part.data(), part.size(), MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
  }

  void unmap() {
    if (!std::exchange(unmapped_, true)) {
      munmap(bytes_.data(), bytes_.size());
    }
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  [[nodiscard]] std::span<std::byte> part(std::size_t first, std::size_t count = 1) const {
    return bytes_.subspan(first * page, count * page);
  }

private:
  /// A hint, far below where the kernel puts other threads' mappings, so that none of those lands
  /// in a hole that a test has made. The sanitizers leave this range to the program.
  static std::byte* quiet_place(std::size_t size) {
    constexpr std::uintptr_t start = 0x2000'0000;
    constexpr std::uintptr_t length = 0x4000'0000;
    static auto used = std::atomic<std::uintptr_t>{0};
    const auto offset = used.fetch_add((size / page + 2) * page) % length;
    return offset + size <= length ? std::bit_cast<std::byte*>(start + offset) : nullptr;
  }

  std::span<std::byte> bytes_;
  bool unmapped_ = false;
};

} // namespace weft::test
