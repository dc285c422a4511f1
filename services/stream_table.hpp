#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "services/stream_frames.hpp"

namespace weft::detail {

class stream_state;

/// A domain's open streams, and the handler that hands each its frames. Any thread.
class stream_table {
public:
  stream_table();

  /// Makes it, and sets the handler, the first time. Null once the domain has closed.
  [[nodiscard]] static std::shared_ptr<stream_table> of(const domain& node);

  [[nodiscard]] stream_id new_id() noexcept { return stream_id{next_id_++}; }

  /// False if that end of that stream is open already, or it is a client's and its endpoint has
  /// max_streams.
  [[nodiscard]] bool add(const std::shared_ptr<stream_state>& opened);
  void remove(const stream_state& ended);

private:
  struct alignas(128) stripe {
    std::mutex mutex;
    std::unordered_multimap<stream_id, std::shared_ptr<stream_state>> streams;

    [[nodiscard]] std::shared_ptr<stream_state> find(stream_id id, const endpoint& peer,
                                                     bool is_client) const;
  };

  [[nodiscard]] stripe& stripe_of(stream_id id) noexcept {
    return stripes_[static_cast<std::size_t>(id) % stripes_.size()];
  }

  void handle(message received);

  std::array<stripe, 16> stripes_;
  /// It begins at random, so that a frame of an earlier session finds no stream of a later one.
  std::atomic<std::uint64_t> next_id_;
  std::once_flag handler_set_;
  std::mutex opened_mutex_;
  std::unordered_map<endpoint, std::size_t> opened_; ///< The clients' ends on each.
};

} // namespace weft::detail
