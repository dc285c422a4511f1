#pragma once

#include <array>
#include <mutex>

#include <weft/options.hpp>

#include "base/time.hpp"

namespace weft::detail {

/// Passes records to the host's sink, at a limited rate. Each level has its own allowance, so that
/// a flood of one kind cannot hide a graver one. Any thread.
class logger {
public:
  explicit logger(const runtime_options& options) noexcept : options_{&options} {}

  /// `describe` gives the text, and is called only for a record that will be written.
  template <class Describe>
  void write(log_level level, const Describe& describe) {
    if (options_->log && level >= options_->log_level) {
      if (const auto dropped = admit(level, std::chrono::steady_clock::now())) {
        pass_on({level, describe(), *dropped});
      }
    }
  }

  /// How many were dropped before this one, unless it is dropped too.
  [[nodiscard]] std::optional<std::uint64_t> admit(log_level level, time_point now);

private:
  struct allowance {
    time_point renewed_at{};
    std::size_t left = 0;
    std::uint64_t dropped = 0;
  };

  void pass_on(log_record record) const noexcept;

  const runtime_options* options_;
  std::mutex mutex_;
  std::array<allowance, 4> allowances_{};
};

} // namespace weft::detail
