#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <memory>

#include "base/descriptor.hpp"
#include "base/fifo.hpp"
#include "transport/reactor.hpp"
#include "transport/shm/copy_costs.hpp"
#include "transport/shm/reference.hpp"
#include "transport/shm/segment.hpp"

namespace weft::detail {

/// Whether a port's links may copy from their peers' processes. It is cleared for good when a copy
/// fails that the trial at the start of its link had allowed.
using process_reads = std::shared_ptr<std::atomic<bool>>;

/// Follows a shm peer's references, and reads the socket on which its memfds come.
///
/// The peer cannot stop a copy, and does not wait for one before it gives a buffer back to its
/// host. It clears its token first. So a copy begins only if the token is there, and is wiped
/// unless the token is still there afterwards.
class bulk_receiver {
public:
  /// Tries a copy from the peer's process, if `allowed`.
  bulk_receiver(const segment& theirs, const descriptor& socket, process_reads allowed,
                const reactor& clock);

  [[nodiscard]] bool can_read_process() const noexcept { return process_ != 0; }
  [[nodiscard]] bool avoids_bounce_buffer() const noexcept {
    return costs_.bounce_buffer_is_slower();
  }

  /// Takes what waits on the socket. False if there was nothing.
  [[nodiscard]] result<bool> read_socket();

  [[nodiscard]] result<> share(const share_body& change);

  /// False if the peer has taken its bytes back.
  [[nodiscard]] result<bool> copy(const reference_body& from, mutable_bytes target);

private:
  struct shared_region {
    mapping memory;
    std::size_t size = 0;
  };

  /// Empty if nothing is.
  [[nodiscard]] const_bytes mapped_in(std::uint32_t slot) const noexcept;

  /// Reads the token in the same call, which also shows that the process id is still the peer's.
  [[nodiscard]] bool read_process(std::uint64_t source, mutable_bytes target) const noexcept;

  const segment* theirs_;
  const descriptor* socket_;
  process_reads allowed_;
  const reactor* clock_;
  copy_costs costs_;
  std::uint64_t token_;
  std::uint64_t token_address_;
  pid_t process_ = 0;
  fifo<descriptor> files_;
  std::array<shared_region, share_slots> slots_;
};

} // namespace weft::detail
