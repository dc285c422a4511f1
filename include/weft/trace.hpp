#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include <weft/metadata.hpp>
#include <weft/options.hpp>

namespace weft {

/// The `traceparent` of W3C Trace Context. weft carries it, and makes no spans of its own.
struct trace_parent {
  static constexpr std::string_view key = "traceparent";

  std::array<std::uint8_t, 16> trace_id{};
  std::array<std::uint8_t, 8> parent_id{};
  std::uint8_t flags = 0; ///< Bit 0 says that the trace is sampled.

  /// Of a later version it reads the part that version 00 has.
  [[nodiscard]] static result<trace_parent> parse(std::string_view text);

  friend bool operator==(const trace_parent&, const trace_parent&) = default;
};

/// As version 00.
[[nodiscard]] std::string to_string(const trace_parent& parent);

/// The options for a call that is made on behalf of another: what is left of that one's deadline,
/// its stop token, and its trace context.
///
///     auto stock = co_await weft::call(store, look_up, item, weft::downstream{request});
///
/// `traceparent`, `tracestate` and `baggage` pass through unchanged, but the first two only if the
/// first is valid. Other metadata, such as a credential, does not. Keep this object until the call
/// has been started.
class downstream {
public:
  /// From a weft::request, or from a server's end of a stream.
  template <class Upstream>
    requires requires(const Upstream& upstream) { upstream.stop_token(); }
  explicit downstream(const Upstream& upstream)
      : downstream{upstream.metadata(), upstream.deadline(), upstream.stop_token()} {}

  downstream(metadata_view given, std::optional<std::chrono::steady_clock::time_point> deadline,
             std::stop_token stop);

  /// To add to, or to put a span of the host's own in.
  [[nodiscard]] weft::metadata& metadata() noexcept { return metadata_; }

  [[nodiscard]] operation_options options() const;
  operator operation_options() const { return options(); }

private:
  weft::metadata metadata_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  std::stop_token stop_;
};

} // namespace weft
