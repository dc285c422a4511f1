#pragma once

#include <cstddef>
#include <random>
#include <utility>
#include <vector>

namespace weft::cli {

/// Where the ranges of a benchmark's transfer lie: in a random order at the source, and in another
/// at the target. Both ends work out the same orders.
class page_shuffle {
public:
  struct page {
    std::size_t source_offset;
    std::size_t target_offset;
  };

  page_shuffle(std::size_t count, std::size_t page_bytes) {
    for (std::size_t index = 0; index < count; ++index) {
      pages_.push_back({index * page_bytes, index * page_bytes});
    }
    // The standard fixes this engine's output, and not that of std::shuffle.
    auto engine = std::minstd_rand{};
    for (auto left = count; left > 1; --left) {
      std::swap(pages_[left - 1].source_offset, pages_[engine() % left].source_offset);
      std::swap(pages_[left - 1].target_offset, pages_[engine() % left].target_offset);
    }
  }

  [[nodiscard]] const std::vector<page>& pages() const noexcept { return pages_; }

private:
  std::vector<page> pages_;
};

} // namespace weft::cli
