#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include <weft/pending.hpp>

#include "base/scattered.hpp"
#include "runtime/matching/unexpected_message.hpp"
#include "runtime/shard/event_loop.hpp"
#include "transport/protocol/operation.hpp"

namespace weft::detail {

/// How a receive has ended.
struct receive_outcome {
  message_label label{}; ///< Empty if it got no message.
  endpoint source{};
  std::size_t length = 0; ///< For its entry.
  error failure{};
};

/// A receive's deadline and cancellation. It lives and dies on the receive's shard.
struct receive_limits {
  posted_receive* receive = nullptr;
  std::optional<timer> deadline;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

/// A receive, from its posting to its completion.
struct posted_receive {
  enum class stage : std::uint8_t {
    posted,   ///< In a posted_table.
    paired,   ///< With a message that is still in its lane. Nothing touches the buffer yet.
    fetching, ///< A large message is arriving in the buffer, or is about to.
    ended,
  };

  [[nodiscard]] bool is_from_any_source() const noexcept {
    return key.source == match_key::any_source;
  }

  match_key key;
  std::uint64_t ignore = 0;
  std::uint64_t order = 0; ///< In its table.
  std::array<match_links<posted_receive>, 2> links{};
  std::uint64_t any_source_before = 0; ///< How many receives from any source are older.

  scattered<mutable_bytes> buffer;
  callback<receipt> done;
  report_ticket report;
  std::shared_ptr<void> keep;
  std::shared_ptr<receive_limits> limits;
  std::size_t shard = 0; ///< Where it completes.
  std::uint64_t context = 0;
  bool allows_truncation = false;
  bool wakes_caller = false;
  bool is_for_claim = false;

  // Under the matcher's locks.
  stage state = stage::posted;
  std::size_t table = 0; ///< The shard whose table has it, unless it is from any source.
  unexpected_message* message = nullptr;  ///< While it is paired, or fetches one from its sender.
  std::shared_ptr<endpoint_state> source; ///< While it is paired or fetching.
  message_number fetches = 0;
  errc cancelled_for = errc::none;
  std::atomic<bool> recalled{false}; ///< Whether that is set, for the source's shard.

  receive_outcome outcome; ///< Only while its completion is queued.
};

} // namespace weft::detail
