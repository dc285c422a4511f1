#include "transport/shm/bulk_receiver.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

#include "base/failure.hpp"
#include "memreg/address_space.hpp"
#include "transport/shm/rendezvous.hpp"

namespace weft::detail {
namespace {

// More than a socket can hold of wake-ups, read 64 at a time.
constexpr int max_socket_reads = 4096;

failure broken(const char* what) {
  return fail(errc::protocol_error, std::string{"the peer broke the protocol with "} + what);
}

} // namespace

bulk_receiver::bulk_receiver(const segment& theirs, const descriptor& socket, process_reads allowed,
                             const reactor& clock)
    : theirs_{&theirs},
      socket_{&socket},
      allowed_{std::move(allowed)},
      clock_{&clock},
      token_{theirs.token().load()},
      token_address_{theirs.token_address().load()} {
  // The kernel's word and not the peer's, and 0 if that process is in another namespace.
  auto peer = ucred{};
  auto size = socklen_t{sizeof peer};
  if (*allowed_ && ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
    process_ = peer.pid;
    process_ = process_ != 0 && token_ != 0 && read_process(0, {}) ? process_ : 0;
  }
}

bool bulk_receiver::read_process(std::uint64_t source, mutable_bytes target) const noexcept {
  std::uint64_t token = 0;
  const auto local = std::array<iovec, 2>{{{target.data(), target.size()}, {&token, sizeof token}}};
  const auto remote = std::array<iovec, 2>{{{address_range{source}.data(), target.size()},
                                            {address_range{token_address_}.data(), sizeof token}}};
  errno = 0;
  return ::process_vm_readv(process_, local.data(), 2, remote.data(), 2, 0) ==
             static_cast<ssize_t>(target.size() + sizeof token) &&
         token == token_;
}

result<bool> bulk_receiver::read_socket() {
  return read_rings(*socket_).and_then([&](rings heard) -> result<bool> {
    if (heard.file) {
      files_.push(std::move(heard.file));
    }
    return files_.size() <= share_slots ? result<bool>{heard.any} : broken("too many memfds");
  });
}

result<> bulk_receiver::share(const share_body& change) {
  if (change.slot >= share_slots) {
    return broken("a slot that does not exist");
  }
  auto& slot = slots_.at(change.slot) = {};
  if (change.size == 0) {
    return {};
  }
  for (int count = 0; files_.empty(); ++count) { // It was sent before the frame.
    const auto heard = read_socket();
    if (!heard || !*heard || count == max_socket_reads) {
      return heard ? broken("a region without its memfd") : failure{heard.error()};
    }
  }
  return map_sealed(files_.pop(), change.size)
      .map([&](mapping memory) {
        slot = {std::move(memory), change.size};
      })
      .map_error([](const error& why) {
        return error{why.code() == errc::system_error ? errc::transport_unavailable : why.code(),
                     why.message()};
      });
}

const_bytes bulk_receiver::mapped_in(std::uint32_t slot) const noexcept {
  if (slot < share_slots) {
    return {slots_.at(slot).memory.get(), slots_.at(slot).size};
  }
  return slot == bounce_buffer_slot ? theirs_->bounce_buffer() : const_bytes{};
}

result<bool> bulk_receiver::copy(const reference_body& from, mutable_bytes target) {
  if (theirs_->token().load() == 0) {
    return false;
  }
  const auto began = clock_->now();
  auto copied = true;
  if (from.slot == process_slot && can_read_process()) {
    copied = read_process(from.source, target);
  } else if (const auto shared = mapped_in(from.slot);
             from.source <= shared.size() && from.size <= shared.size() - from.source) {
    copy_bytes(target.data(), shared.subspan(from.source, target.size()));
  } else {
    return broken("a reference to memory that it has not shared");
  }
  const int number = errno;
  std::atomic_thread_fence(std::memory_order_seq_cst); // Pairs with the one in the peer's halt().
  if (theirs_->token().load() == 0) {
    if (from.slot != bounce_buffer_slot) { // It may have what the peer's host has written since.
      std::ranges::fill(target, std::byte{});
    }
    return false;
  }
  if (!copied) {
    *allowed_ = *allowed_ && (number == ESRCH || number == ENOMEM);
    return fail_system(errc::link_lost, "process_vm_readv from the peer", number);
  }
  if (from.slot == process_slot && !target.empty()) {
    costs_.from_process(target.size(), clock_->now() - began);
  } else if (from.slot == bounce_buffer_slot && !target.empty()) {
    costs_.from_bounce_buffer(target.size(), clock_->now() - began);
  }
  return true;
}

} // namespace weft::detail
