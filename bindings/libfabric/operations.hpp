// An endpoint's data transfers. Each kind has one function that takes the fullest form of the call,
// and a table of libfabric's shorter forms on top of it.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "endpoint.hpp"

namespace weft::libfabric {

[[nodiscard]] fi_ops_msg* message_ops() noexcept;   // In messages.cpp.
[[nodiscard]] fi_ops_tagged* tagged_ops() noexcept; // There too.
[[nodiscard]] fi_ops_rma* rma_ops() noexcept;
[[nodiscard]] fi_ops_atomic* atomic_ops() noexcept;

[[nodiscard]] int query_atomic(fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* attr,
                               std::uint64_t flags);

/// The flags of a call. These two say what the shorter forms mean.
struct call_flags {
  [[nodiscard]] static call_flags defaults(fid_ep* self, std::uint64_t more = 0) noexcept {
    return {owner_of<endpoint>(self).transmit_flags() | more};
  }

  /// Of fi_inject and its like, which unlike FI_INJECT have no completion.
  [[nodiscard]] static constexpr call_flags inject(std::uint64_t more = 0) noexcept {
    return {FI_INJECT | more, true};
  }

  [[nodiscard]] constexpr bool has(std::uint64_t any) const noexcept { return (bits & any) != 0; }

  std::uint64_t bits = 0;
  bool is_inject = false;
};

/// The checks that every operation to a peer begins with.
struct transmission {
  /// `caps` are those that the operation needs.
  [[nodiscard]] static transmission begin(fid_ep* self, operation_kind kind, std::uint64_t caps,
                                          fi_addr_t to, call_flags flags, std::size_t bytes) {
    // The direction bits mean nothing here, and programs pass them anyway.
    constexpr auto known =
        transmit_op_flags | FI_MORE | FI_REMOTE_CQ_DATA | FI_TRANSMIT | FI_READ | FI_WRITE;
    const auto& owner = owner_of<endpoint>(self);
    auto* running = owner.running();
    if (running == nullptr || !owner.has(caps)) [[unlikely]] {
      return {.refusal = running == nullptr ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP};
    }
    if (flags.has(~known)) [[unlikely]] {
      return {.refusal = -FI_EBADFLAGS};
    }
    if (bytes > (flags.has(FI_INJECT) ? max_inject_bytes : max_message_bytes)) [[unlikely]] {
      return {.refusal = -FI_EMSGSIZE};
    }
    const auto& told = running->reporter_for(kind, flags.bits, flags.is_inject);
    if (told.writes_entry && told.queue->is_full()) [[unlikely]] {
      return {.refusal = -FI_EAGAIN};
    }
    auto* session = running->peers().find(to);
    return session != nullptr ? transmission{running, session, &told, flags.is_inject}
                              : transmission{.refusal = -FI_EINVAL};
  }

  /// The return value of the call.
  [[nodiscard]] ssize_t conclude(const result<>& started) const {
    if (is_inject && started) {
      running->flush();
    }
    return running->conclude(started);
  }

  transceiver* running = nullptr;
  peer* session = nullptr;
  const reporter* told = nullptr;
  bool is_inject = false;
  ssize_t refusal = 0; ///< If not 0, nothing else is set.
};

[[nodiscard]] inline iovec iov_of(const void* buffer, std::size_t size) noexcept {
  return {const_cast<void*>(buffer), size};
}

[[nodiscard]] inline std::span<std::byte> bytes_of(const iovec& part) noexcept {
  return {static_cast<std::byte*>(part.iov_base), part.iov_len};
}

/// Open MPI 4 passes such a buffer for some datatypes at MPI_BOTTOM.
[[nodiscard]] inline bool has_null_buffer(std::span<const iovec> parts) noexcept {
  return std::ranges::any_of(
      parts, [](const iovec& each) { return each.iov_base == nullptr && each.iov_len != 0; });
}

/// More than any limit if the sum wraps around.
[[nodiscard]] inline std::size_t total_bytes(std::span<const iovec> parts) noexcept {
  std::size_t total = 0;
  for (const auto& part : parts) {
    total += std::min(part.iov_len, max_message_bytes + 1);
  }
  return total;
}

} // namespace weft::libfabric
