#pragma once

#include <memory>
#include <stop_token>
#include <utility>

namespace weft {

/// A std::stop_token in a struct of options.
///
/// In `co_await f({.stop = token})`, GCC 12 copies the member bit for bit and destroys both. A bare
/// token would be released twice, so this one is released only where it was made.
class stop_option {
public:
  stop_option() noexcept : token_{} {}
  stop_option(std::stop_token token) noexcept : token_{std::move(token)} {}
  stop_option(const stop_option& other) noexcept : token_{other.token_} {}

  stop_option& operator=(stop_option other) noexcept {
    token_.swap(other.token_);
    return *this;
  }

  ~stop_option() {
    if (made_at_ == this) {
      std::destroy_at(&token_);
    }
  }

  [[nodiscard]] const std::stop_token& token() const noexcept { return token_; }

private:
  union {
    std::stop_token token_;
  };
  const stop_option* made_at_ = this;
};

} // namespace weft
