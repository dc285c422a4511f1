#pragma once

#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "base/fifo.hpp"
#include "memreg/shared_region.hpp"
#include "transport/protocol/bulk_in.hpp"
#include "transport/shm/reference.hpp"
#include "transport/shm/segment.hpp"

namespace weft::detail {

/// Maps a shm peer's regions, follows its references, and reads the socket on which its memfds
/// come.
///
/// The peer cannot stop a copy, and does not wait for one before it gives a buffer back to its
/// host. It first makes the reference void, or clears its token if it gives the link up. So a copy
/// is wiped unless both are as they were when it has ended.
class bulk_receiver {
public:
  enum class outcome : std::uint8_t { copied, voided, peer_halted };

  bulk_receiver(const segment& theirs, const descriptor& socket) noexcept
      : theirs_{&theirs}, socket_{&socket} {}

  /// Takes what waits on the socket. False if there was nothing.
  [[nodiscard]] result<bool> read_socket();

  [[nodiscard]] result<> share(const share_body& change);
  [[nodiscard]] result<> share(const named_share_body& change);

  /// `frame` is where the reference lies in the peer's ring.
  [[nodiscard]] result<outcome> copy(const std::byte* frame, const reference_body& from,
                                     const chunk_room& target) const;

  /// Nothing if the message has to be fetched.
  [[nodiscard]] result<std::optional<borrowed_bytes>> borrow(const loan_body& loan) const;

  /// As in region_mapper.
  [[nodiscard]] const std::shared_ptr<const mapped_region>* find_mapped(
      std::uint64_t generation) const noexcept {
    const auto found = by_generation_.find(generation);
    return found != by_generation_.end() ? &found->second : nullptr;
  }

private:
  void empty_slot(std::uint64_t slot) noexcept;
  [[nodiscard]] result<mapping> map_next_file(std::size_t size);
  [[nodiscard]] std::optional<const_bytes> bytes_of(const reference_body& from) const noexcept;

  const segment* theirs_;
  const descriptor* socket_;
  fifo<descriptor> files_;
  std::map<std::uint64_t, std::shared_ptr<const mapped_region>> by_slot_;
  std::map<std::uint64_t, std::shared_ptr<const mapped_region>> by_generation_; ///< The named ones.
};

} // namespace weft::detail
