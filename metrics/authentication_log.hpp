#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include <weft/status.hpp>

namespace weft::detail {

/// Remembers the handshakes of one direction that have failed for a key or a certificate. Any
/// thread.
///
/// A wrong key fails a few times as a node starts, before any scrape, and then no more. A counter's
/// rate never shows that, so the metrics also show how long ago it was.
class authentication_log {
public:
  void note(const error& why) {
    const auto lock = std::scoped_lock{mutex_};
    ++failures_;
    last_error_ = why;
    failed_at_ = std::chrono::steady_clock::now();
  }

  [[nodiscard]] authentication_report report() const {
    const auto lock = std::scoped_lock{mutex_};
    return {failures_, last_error_,
            failures_ != 0 ? std::chrono::steady_clock::now() - failed_at_ : duration{}};
  }

private:
  mutable std::mutex mutex_;
  std::uint64_t failures_ = 0;
  error last_error_;
  std::chrono::steady_clock::time_point failed_at_;
};

} // namespace weft::detail
