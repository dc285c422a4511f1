#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "units.hpp"

namespace weft::cli {

/// One line on standard error that is redrawn in place, and wiped at the end.
class progress_bar {
public:
  static constexpr auto interval = std::chrono::milliseconds{100};

  [[nodiscard]] static bool wanted() noexcept { return ::isatty(STDERR_FILENO) == 1; }

  explicit progress_bar(std::optional<std::uint64_t> total_bytes) : total_bytes_{total_bytes} {}
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() { std::fputs("\r\x1b[K", stderr); }

  void draw(std::uint64_t bytes, bool reconnecting) const {
    const auto rate = static_cast<double>(bytes) / seconds{clock::now() - start_}.count();
    const auto line = fmt::format("\r{}{}  {}\x1b[K", gauge(bytes), format_bytes(bytes),
                                  reconnecting ? "reconnecting" : format_byte_rate(rate));
    std::fputs(line.c_str(), stderr);
  }

private:
  [[nodiscard]] std::string gauge(std::uint64_t bytes) const {
    if (!total_bytes_) {
      return {};
    }
    constexpr std::uint64_t width = 30;
    // A file may grow while it is sent.
    const auto percent = std::min<std::uint64_t>(100, bytes * 100 / *total_bytes_);
    return fmt::format("[{:<{}}] {:3}%  ", std::string(percent * width / 100, '#'), width, percent);
  }

  std::optional<std::uint64_t> total_bytes_; // Never zero.
  clock::time_point start_ = clock::now();
};

} // namespace weft::cli
