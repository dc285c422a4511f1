#pragma once

#include <functional>
#include <optional>

#include <weft/message.hpp>

#include "memreg/shared_region.hpp"

namespace weft::detail {

/// What is behind a weft::loan. Any thread may read it and destroy it.
class loan_state {
public:
  explicit loan_state(payload copy) noexcept : copy_{std::move(copy)} {}
  explicit loan_state(borrowed_bytes lent) noexcept : lent_{std::move(lent)} {}
  loan_state(const loan_state&) = delete;
  loan_state& operator=(const loan_state&) = delete;

  ~loan_state() {
    if (give_back_) {
      give_back_();
    }
  }

  /// For a loan that outlasts its handler. The caller holds a reference, which orders this before
  /// the destructor.
  void on_return(std::function<void()> give_back) noexcept { give_back_ = std::move(give_back); }

  [[nodiscard]] const_bytes bytes() const noexcept { return lent_ ? lent_->bytes : copy_.bytes(); }

  /// Empty for a loan in place.
  [[nodiscard]] const payload& copy() const noexcept { return copy_; }

  /// Empty for a copy.
  [[nodiscard]] const std::optional<borrowed_bytes>& lent() const noexcept { return lent_; }

private:
  payload copy_;
  std::optional<borrowed_bytes> lent_;
  std::function<void()> give_back_;
};

} // namespace weft::detail
