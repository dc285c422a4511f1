#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/shard/mailbox.hpp"
#include "transport/network.hpp"

namespace weft::detail {

class domain_state;

struct listeners_changed {};

/// A runtime's listening sockets. They outlive the acceptor actor, so a peer that dials during its
/// restart waits in the kernel's backlog. Any thread.
class listener_set {
public:
  struct entry {
    std::shared_ptr<listener> socket;
    std::shared_ptr<domain_state> owner;
  };

  void add(entry listening);
  /// False if `owner` has no listener there.
  [[nodiscard]] bool close(const domain_state& owner, const address& bound);
  void close_all();
  void close_those_of(const domain_state& owner);
  [[nodiscard]] std::vector<entry> entries() const;

  mailbox<listeners_changed> acceptor;

private:
  mutable std::mutex mutex_;
  std::vector<entry> entries_;
};

} // namespace weft::detail
