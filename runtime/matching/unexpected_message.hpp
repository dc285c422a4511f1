#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "memreg/budget.hpp"
#include "runtime/matching/unexpected_table.hpp"
#include "transport/protocol/frame.hpp"

namespace weft::detail {

class endpoint_state;
struct posted_receive;

/// A plain or tagged message, apart from its bytes.
struct message_label {
  [[nodiscard]] match_key key() const noexcept { return {session, tagged, tag}; }

  endpoint_state* source = nullptr; ///< Whoever keeps the label keeps this alive.
  std::uint64_t session = 0;        ///< The source's session_key() when the message came.
  message_number number = 0;
  bool tagged = false;
  std::uint64_t tag = 0;
  std::optional<std::uint64_t> data{};
  std::size_t size = 0;
  std::optional<std::byte*> put_at{}; ///< Set if it is a put that spends a receive.
};

/// The bytes of an unexpected message, which count against its endpoint's receive budget.
struct stored_payload {
  [[nodiscard]] const std::byte* data() const noexcept {
    return outside ? outside.get() : inside.data();
  }

  std::array<std::byte, 64> inside{};
  budget_charge charge{}; ///< For `inside`.
  std::shared_ptr<const std::byte> outside{};
};

/// A message that had no receive when its turn came.
struct unexpected_message {
  /// Where its bytes are.
  enum class location : std::uint8_t {
    here,
    in_lane,   ///< It holds up its endpoint, or is being fetched to be kept here.
    at_sender, ///< See deferred_in.
    lost,      ///< Its sender gave it up, or its session ended, after the host had claimed it.
  };

  enum class fate : std::uint8_t {
    open,    ///< In its table.
    claimed, ///< A weft::claimed_message has it.
    taken,   ///< By `receive`, or if that is null, to be discarded.
  };

  match_key key;
  std::uint64_t order = 0;
  std::array<match_links<unexpected_message>, max_unexpected_views + 1> links{};

  message_label label;
  std::shared_ptr<endpoint_state> source;
  stored_payload payload;
  location where = location::here;
  fate state = fate::open;
  posted_receive* receive = nullptr;
};

/// The most that the matcher takes for a message beside its bytes, so that empty ones cannot pile
/// up for free: its record, the allocator's header, and four buckets in each index.
inline constexpr std::size_t unexpected_overhead_bytes = 704;
static_assert(sizeof(unexpected_message) + 16 + 4 * sizeof(void*) * max_unexpected_views <=
              unexpected_overhead_bytes);

} // namespace weft::detail
