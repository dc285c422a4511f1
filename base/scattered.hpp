#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/bytes.hpp"

namespace weft::detail {

/// Several spans taken as one run of bytes. With a single one it allocates nothing.
template <class Span>
class scattered {
public:
  scattered() noexcept = default;
  explicit scattered(Span only) noexcept : first_{only} {}

  void add(Span bytes) {
    if (first_.empty()) {
      first_ = bytes;
    } else if (!bytes.empty()) {
      rest_.push_back({size() + bytes.size(), bytes});
    }
  }

  [[nodiscard]] std::size_t size() const noexcept {
    return rest_.empty() ? first_.size() : rest_.back().end;
  }

  /// The rest of the span that `offset` falls in; empty past the end.
  [[nodiscard]] Span from(std::size_t offset) const noexcept {
    if (offset < first_.size()) {
      return first_.subspan(offset);
    }
    const auto found = std::ranges::upper_bound(rest_, offset, {}, &part::end);
    return found == rest_.end() ? Span{} : found->bytes.last(found->end - offset);
  }

  void gather_into(std::byte* target) const noexcept {
    target = copy_bytes(target, first_);
    for (const auto& each : rest_) {
      target = copy_bytes(target, each.bytes);
    }
  }

  /// `source` is size() long.
  void fill_from(const_bytes source) const noexcept {
    copy_bytes(first_.data(), source.first(first_.size()));
    for (const auto& each : rest_) {
      copy_bytes(each.bytes.data(), source.first(each.end).last(each.bytes.size()));
    }
  }

private:
  struct part {
    std::size_t end;
    Span bytes;
  };

  Span first_;
  std::vector<part> rest_;
};

} // namespace weft::detail
