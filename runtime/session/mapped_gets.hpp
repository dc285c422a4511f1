#pragma once

#include <memory>
#include <optional>

#include <boost/container/small_vector.hpp>

#include "base/fifo.hpp"
#include "memreg/shared_region.hpp"
#include "runtime/shard/event_loop.hpp"
#include "transport/protocol/outbound.hpp"

namespace weft::detail {

class session_state;

/// Carries out the gets from regions that the peer has mapped here, without the peer.
///
/// Such a get is logged as an RMA notification, as on verbs, so the peer counts it and has nothing
/// to answer. It is a request like any other until it ends, with its deadline and its place before
/// a flush. No link can carry it out after that, so this does not depend on one. For the shard's
/// owner.
class mapped_gets final : poller {
public:
  /// The bytes of a get, in the peer's regions.
  struct source {
    scattered<const_bytes> bytes;
    boost::container::small_vector<std::shared_ptr<const mapped_region>, 1> regions;
  };

  explicit mapped_gets(session_state& owner) noexcept : owner_{&owner} {}

  /// Empty if the get is for the peer to serve, or to refuse.
  [[nodiscard]] std::optional<source> resolve(frame_header header, const_bytes ranges) const;

  /// As outbound::write for a tracked operation. A small get is read at once, so that it sees
  /// nothing of what later operations do.
  [[nodiscard]] std::optional<logged_at> write(source& from,
                                               const scattered<mutable_bytes>& targets);

  /// Whether a get has yet to be read, which a fenced operation waits for.
  [[nodiscard]] bool is_reading() const noexcept { return unread_ != 0; }

  void end_session() noexcept;

private:
  struct job {
    [[nodiscard]] bool is_read() const noexcept {
      return revoked || read_bytes == from.bytes.size();
    }

    message_number number;
    source from;
    std::size_t read_bytes = 0;
    bool revoked = false;
  };

  bool poll() override;
  bool park() override;
  void advance();
  static void read(job& get, const scattered<mutable_bytes>& targets,
                   std::size_t max_bytes) noexcept;

  session_state* owner_;
  fifo<job> jobs_;
  std::size_t unread_ = 0; ///< Of the jobs.
  bool is_polled_ = false;
};

} // namespace weft::detail
