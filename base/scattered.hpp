#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "base/assert.hpp"
#include "base/bytes.hpp"

namespace weft::detail {

/// One span of a run of bytes that lies in several. It is never empty.
struct scattered_part {
  std::byte* data;
  std::size_t size;
  std::size_t end; ///< Its own size and those of the parts before it.
};

/// A target of this size has left the cache by the time that its last byte lands.
inline constexpr std::size_t min_uncached_bytes = std::size_t{32} << 20U;

/// Copies as much of `source` as fits to the start of `target`. Both are scattered_spans.
template <class Target, class Source>
[[gnu::noinline]] void copy_spans(Target target, Source source) noexcept {
  while (!source.empty() && !target.empty()) {
    const auto piece = source.first(target.front().size()).front();
    if (target.is_uncached()) {
      source.drop_front(piece.size());
      copy_uncached(target.front().data(), piece, source.front());
    } else {
      target.prefetch_next();
      source.prefetch_next();
      source.drop_front(piece.size());
      copy_bytes(target.front().data(), piece);
    }
    target.drop_front(piece.size());
  }
  if (target.is_uncached()) {
    end_uncached_copies();
  }
}

/// A stretch of a `scattered`, which has to outlast it, or of one span.
template <class Span>
class scattered_span {
public:
  scattered_span() noexcept = default;
  explicit scattered_span(Span only) noexcept : front_{only}, size_{only.size()} {}

  /// `size` bytes, which begin in `front` and go on in the parts from `next`.
  scattered_span(Span front, const scattered_part* next, std::size_t size) noexcept
      : front_{front}, next_{next}, size_{size} {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  /// As much of the start as is contiguous.
  [[nodiscard]] Span front() const noexcept { return front_.first(std::min(front_.size(), size_)); }

  /// At most `count` bytes of the start.
  [[nodiscard]] scattered_span first(std::size_t count) const noexcept {
    auto start = *this;
    start.size_ = std::min(count, size_);
    return start;
  }

  /// The same bytes, as a part of a target of `total_bytes`. A huge one is filled past the cache.
  [[nodiscard]] scattered_span as_part_of(std::size_t total_bytes) const noexcept {
    auto part = *this;
    part.is_uncached_ = total_bytes >= min_uncached_bytes;
    return part;
  }

  [[nodiscard]] bool is_uncached() const noexcept { return is_uncached_; }

  /// As much of the start as lies in `count` spans.
  [[nodiscard]] scattered_span first_spans(std::size_t count) const noexcept {
    auto covered = front_.size();
    for (const auto* part = next_; covered < size_ && count > 1; ++part, --count) {
      covered += part->size;
    }
    return first(covered);
  }

  void drop_front(std::size_t count) noexcept {
    WEFT_ASSERT(count <= size_);
    size_ -= count;
    for (; size_ != 0 && count >= front_.size(); ++next_) {
      count -= front_.size();
      front_ = {next_->data, next_->size};
    }
    front_ = size_ != 0 ? front_.subspan(count) : Span{};
  }

  /// Starts fetching the start of the span after front(). The processor's own prefetcher cannot
  /// know where that is.
  void prefetch_next() const noexcept {
    constexpr std::size_t line_bytes = 64;
    for (std::size_t line = 0; size_ > front_.size() && line < 4; ++line) {
      __builtin_prefetch(next_->data + std::min(line * line_bytes, next_->size),
                         std::is_same_v<Span, mutable_bytes> ? 1 : 0);
    }
  }

  /// Calls `visit` with each contiguous span in turn. None is empty.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (auto rest = *this; !rest.empty(); rest.drop_front(rest.front().size())) {
      visit(rest.front());
    }
  }

  void gather_into(std::byte* target) const noexcept {
    if (size_ <= front_.size()) [[likely]] {
      copy_bytes(target, front_.first(size_));
    } else {
      copy_spans(scattered_span<mutable_bytes>{mutable_bytes{target, size_}}, *this);
    }
  }

  /// Writes as much of `source` as fits to the start.
  void fill_from(const_bytes source) const noexcept {
    if (source.size() <= front().size() && !is_uncached_) [[likely]] {
      copy_bytes(front_.data(), source);
    } else {
      copy_spans(*this, scattered_span<const_bytes>{source});
    }
  }

private:
  Span front_;
  const scattered_part* next_ = nullptr;
  std::size_t size_ = 0;
  bool is_uncached_ = false;
};

/// Several spans taken as one run of bytes. With a single span it allocates nothing. Copies share
/// the list of spans, so a prepared transfer is handed on at no cost, however long its list is.
template <class Span>
class scattered {
public:
  scattered() noexcept = default;
  explicit scattered(Span only) noexcept : data_{only.data()}, size_{only.size()} {}

  /// Gives up the right to write.
  template <class Other>
    requires(!std::is_same_v<Other, Span> && std::is_convertible_v<Other, Span>)
  scattered(const scattered<Other>& other) noexcept
      : data_{other.data_}, size_{other.size_}, parts_{other.parts_} {}

  /// Only while this has not been copied.
  void add(Span bytes) {
    if (size_ == 0) {
      data_ = bytes.data();
      size_ = bytes.size();
    } else if (!bytes.empty()) {
      add_part(bytes);
    }
  }

  /// As add(), but extends the last span if `bytes` follow that span in memory.
  void join(Span bytes) {
    if (size_ == 0 || bytes.data() != end_of_last_span()) {
      return add(bytes);
    }
    size_ += bytes.size();
    if (parts_) {
      parts_->back().size += bytes.size();
      parts_->back().end = size_;
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] std::size_t span_count() const noexcept {
    return parts_ ? parts_->size() : std::min<std::size_t>(size_, 1);
  }

  /// At most `count` bytes of the start. Nothing may be added to the result.
  [[nodiscard]] scattered first(std::size_t count) const noexcept {
    auto start = *this;
    start.size_ = std::min(count, size_);
    return start;
  }

  /// All from `offset` on; empty past the end.
  [[nodiscard]] scattered_span<Span> from(std::size_t offset) const noexcept {
    if (!parts_) [[likely]] {
      return scattered_span{Span{data_, size_}.subspan(std::min(offset, size_))};
    }
    return from_parts(offset);
  }

  /// Where the first span begins.
  [[nodiscard]] typename Span::pointer data() const noexcept { return data_; }

  void gather_into(std::byte* target) const noexcept { from(0).gather_into(target); }

  /// Writes as much of `source` as fits to the start.
  void fill_from(const_bytes source) const noexcept { from(0).fill_from(source); }

private:
  template <class Other>
  friend class scattered;

  [[nodiscard]] const std::byte* end_of_last_span() const noexcept {
    return parts_ ? parts_->back().data + parts_->back().size : data_ + size_;
  }

  // The parts are mutable whatever Span is, so that both kinds can share them.
  [[gnu::noinline]] void add_part(Span bytes) {
    if (!parts_) {
      parts_ = std::make_shared<std::vector<scattered_part>>(
          1, scattered_part{const_cast<std::byte*>(data_), size_, size_});
    }
    WEFT_ASSERT(parts_.use_count() == 1);
    parts_->push_back({const_cast<std::byte*>(bytes.data()), bytes.size(), size_ + bytes.size()});
    size_ += bytes.size();
  }

  [[nodiscard, gnu::noinline]] scattered_span<Span> from_parts(std::size_t offset) const noexcept {
    if (offset >= size_) {
      return {};
    }
    const auto* found = &*std::ranges::upper_bound(*parts_, offset, {}, &scattered_part::end);
    return {Span{found->data, found->size}.last(found->end - offset), found + 1, size_ - offset};
  }

  typename Span::pointer data_ = nullptr;
  std::size_t size_ = 0;
  std::shared_ptr<std::vector<scattered_part>> parts_; ///< Null with fewer than two spans.
};

} // namespace weft::detail
