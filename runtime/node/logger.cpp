#include "runtime/node/logger.hpp"

#include <utility>

#include "base/exhaustion.hpp"
#include "base/text.hpp"

namespace weft {

std::string_view to_string(log_level level) noexcept {
  switch (level) {
    case log_level::debug: return "debug";
    case log_level::info: return "info";
    case log_level::warning: return "warning";
    case log_level::error: return "error";
  }
  return "unknown";
}

namespace detail {

std::optional<std::uint64_t> logger::admit(log_level level, time_point now) {
  const auto lock = std::scoped_lock{mutex_};
  auto& held = allowances_.at(static_cast<std::size_t>(level) / 10);
  if (now >= held.renewed_at) {
    held.renewed_at = now + std::chrono::seconds{1};
    held.left = options_->log_rate;
  }
  if (held.left == 0) {
    ++held.dropped;
    return std::nullopt;
  }
  --held.left;
  return std::exchange(held.dropped, 0);
}

void logger::pass_on(log_record record) const noexcept {
  try {
    record.text = escaped(record.text);
    const auto outside = host_section{};
    options_->log(record);
  } catch (...) { // There is nowhere left to report it.
  }
}

} // namespace detail
} // namespace weft
