#pragma once

// A region that weft has allocated is a memfd, which peers on this host can map to read. They then
// need nothing of its owner, who still has to be able to take the bytes back. So a trailer behind
// the bytes has words that only the owner writes: one that says that the region is revoked, and one
// for each loan. The owner changes a word before its host may reuse the bytes, and a peer looks at
// the word after it has read them.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <weft/region.hpp>

#include "base/bytes.hpp"
#include "memreg/mapping.hpp"

namespace weft::detail {

struct trailer_layout {
  static constexpr std::uint32_t words = 8192;
  static constexpr std::uint32_t revoked_word = 0;
  static constexpr std::uint32_t first_loan_word = 8; ///< On another cache line.

  [[nodiscard]] static constexpr std::size_t offset(std::size_t region_bytes) noexcept {
    return (region_bytes + 4095) / 4096 * 4096;
  }

  [[nodiscard]] static constexpr std::size_t file_bytes(std::size_t region_bytes) noexcept {
    return offset(region_bytes) + words * sizeof(std::uint64_t);
  }

  [[nodiscard]] static std::atomic_ref<std::uint64_t> word(const mapping& file,
                                                           std::size_t region_bytes,
                                                           std::uint32_t index) noexcept {
    return std::atomic_ref{
        reinterpret_cast<std::uint64_t*>(file.get() + offset(region_bytes))[index]};
  }
};

class loan_token;

/// The owner's side of a trailer. Any thread.
class region_trailer : public std::enable_shared_from_this<region_trailer> {
public:
  /// `file` is the mapping of trailer_layout::file_bytes.
  region_trailer(mapping file, std::size_t region_bytes) noexcept
      : file_{std::move(file)}, region_bytes_{region_bytes} {}

  void mark_revoked() noexcept { set(trailer_layout::revoked_word, 1); }

  /// Null if every word is in use. Throws std::bad_alloc.
  [[nodiscard]] std::shared_ptr<const loan_token> begin_loan();

private:
  friend class loan_token;

  void set(std::uint32_t index, std::uint64_t value) noexcept;
  void end_loan(std::uint32_t index) noexcept;

  mapping file_;
  std::size_t region_bytes_;
  std::mutex mutex_;
  std::vector<std::uint32_t> free_words_; ///< With room for all that have been used.
  std::uint32_t next_word_ = trailer_layout::first_loan_word;
  std::uint64_t last_value_ = 0;
};

/// Keeps a value that no other loan has had in a word of the trailer, for as long as a loan lasts.
class loan_token {
public:
  loan_token() noexcept = default;
  loan_token(const loan_token&) = delete;
  loan_token& operator=(const loan_token&) = delete;

  ~loan_token() {
    if (trailer_) {
      trailer_->end_loan(word);
    }
  }

  std::uint32_t word = 0;
  std::uint64_t value = 0;

private:
  friend class region_trailer;
  std::shared_ptr<region_trailer> trailer_;
};

/// A peer's region, mapped to read. Any thread.
struct mapped_region {
  /// Whether a word still has that value, and so had it while the caller read the region.
  [[nodiscard]] bool still_has(std::uint32_t word, std::uint64_t value) const noexcept {
    std::atomic_thread_fence(std::memory_order_acquire); // Pairs with region_trailer::set.
    return trailer_layout::word(memory, named.length, word).load(std::memory_order_relaxed) ==
           value;
  }

  [[nodiscard]] bool is_revoked() const noexcept {
    return !still_has(trailer_layout::revoked_word, 0);
  }

  /// Empty if that is not all in the region.
  [[nodiscard]] std::optional<const_bytes> bytes_at(std::uint64_t offset,
                                                    std::uint64_t size) const noexcept {
    if (offset > named.length || size > named.length - offset) {
      return std::nullopt;
    }
    return const_bytes{memory.get() + offset, size};
  }

  mapping memory;
  region_descriptor
      named; ///< Of a peer that does not name its regions: only the length, and no trailer.
};

/// A lent message, in its sender's region.
struct borrowed_bytes {
  /// Whether the sender has left the bytes alone so far.
  [[nodiscard]] bool is_intact() const noexcept { return region->still_has(word, token); }

  const_bytes bytes;
  std::shared_ptr<const mapped_region> region;
  std::uint32_t word = 0;
  std::uint64_t token = 0;
};

} // namespace weft::detail
