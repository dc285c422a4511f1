#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <weft/runtime.hpp>

#include "receive_line.hpp"
#include "reporter.hpp"

namespace weft::libfabric {

enum class operation_kind : std::uint8_t {
  send,
  tagged_send,
  write,
  read,
  atomic_write,
  atomic_read,
  receive,
  tagged_receive,
};

/// The objects that a program has bound to an endpoint.
struct endpoint_bindings {
  struct direction {
    use<completion_queue> queue;
    bool is_selective = false;
  };

  use<address_vector> addresses;
  direction transmit;
  direction receive;
  use<counter> sends;
  use<counter> receives;
  use<counter> writes;
  use<counter> reads;
  use<object> events;
};

/// The running part of an enabled endpoint: a weft runtime of its own, with one shard, that the
/// program turns as it reads its queues and counters. weft's thread takes over when it does not.
class transceiver {
public:
  /// `bound` outlasts it. `context` is the endpoint's.
  [[nodiscard]] static result<std::unique_ptr<transceiver>> start(domain& parent,
                                                                  const endpoint_bindings& bound,
                                                                  const socket_address& where,
                                                                  void* context);

  transceiver(domain& parent, const endpoint_bindings& bound, runtime node, void* context);
  transceiver(const transceiver&) = delete;
  transceiver& operator=(const transceiver&) = delete;

  /// Delivers what was sent, for at most `close_timeout`.
  ~transceiver();

  [[nodiscard]] const socket_address& name() const noexcept { return name_; }
  [[nodiscard]] const runtime& node() const noexcept { return *node_; }
  [[nodiscard]] peer_table& peers() noexcept { return peers_; }
  [[nodiscard]] receive_line& line() noexcept { return line_; }

  /// `flags` are the operation's. An inject never has an entry.
  [[nodiscard]] const reporter& reporter_for(operation_kind kind, std::uint64_t flags,
                                             bool is_inject = false) const noexcept {
    const auto index = static_cast<std::size_t>(kind);
    const auto& side = kind >= operation_kind::receive ? bound_->receive : bound_->transmit;
    return reporters_[index][!is_inject && (!side.is_selective || (flags & FI_COMPLETION) != 0)];
  }

  /// Gives the return value of a call that has tried to start an operation.
  [[nodiscard]] ssize_t conclude(const result<>& started) const {
    return started ? 0 : refuse(started.error());
  }

  /// Sends what weft has kept back for a batch. It is for after an inject, which gives the program
  /// no reason to read a queue soon.
  void flush() const { shard_.flush(); }

  /// Messages that FI_PEEK with FI_CLAIM has found, by the context of that receive.
  void keep_claim(void* context, claimed_message claimed);
  [[nodiscard]] std::optional<claimed_message> take_claim(void* context);

private:
  [[nodiscard]] ssize_t refuse(const error& why) const;
  void make_reporters();
  void set_handlers();
  void handle_event(const endpoint_event& event);
  void handle_remote_data(const message& arrived) const;

  template <class Visit>
  void for_each_waitable(const Visit& visit) const;

  domain* domain_;
  const endpoint_bindings* bound_;
  void* context_;
  std::atomic<bool> is_closing_{false};
  std::array<std::array<reporter, 2>, 8> reporters_; ///< By kind: without an entry, and with one.
  std::optional<runtime> node_; ///< Stopped first, since its callbacks use all the rest.
  shard shard_;
  peer_table peers_;
  receive_line line_;
  socket_address name_;
  std::mutex claims_mutex_;
  std::map<void*, claimed_message> claims_;
};

} // namespace weft::libfabric
