#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::detail {

using gid = std::array<std::uint8_t, 16>;

/// Names one queue pair on a fabric. Those of one port share the LID and the GID.
struct rdma_address {
  static constexpr std::uint32_t max_queue_pair = (1U << 24U) - 1;

  std::uint16_t lid = 0; ///< Zero on RoCE.
  gid global_id{};
  std::uint32_t queue_pair = 0;

  /// Reads what to_string() writes: `lid/gid/queue-pair`, as in `0/::ffff:192.0.2.1/17`.
  [[nodiscard]] static std::optional<rdma_address> parse(std::string_view text);

  void fields(auto& archive) { archive(lid, global_id, queue_pair); }

  friend bool operator==(const rdma_address&, const rdma_address&) = default;
};

[[nodiscard]] std::string to_string(const rdma_address& where);

[[nodiscard]] inline bool is_ipv4(const gid& value) noexcept {
  constexpr auto mapped = std::array<std::uint8_t, 12>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(mapped.begin(), mapped.end(), value.begin());
}

[[nodiscard]] inline bool is_link_local(const gid& value) noexcept {
  return value[0] == 0xfe && (value[1] & 0xc0U) == 0x80;
}

[[nodiscard]] std::string gid_text(const gid& value);

/// The GID that RoCE gives to a numeric IPv4 or IPv6 address.
[[nodiscard]] std::optional<gid> gid_of(std::string_view host);

} // namespace weft::detail
