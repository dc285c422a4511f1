#pragma once

#include <list>
#include <memory>
#include <mutex>

#include <weft/nic.hpp>

#include "memreg/key_space.hpp"
#include "runtime/domain/nic_state.hpp"

namespace weft::detail {

struct node_context;

struct nic_request {
  enum class sharing : std::uint8_t {
    at_the_limit,
    never,
    rather_than_fail, ///< Also when keys are scarce, or a new NIC cannot be built.
  };

  std::string domain;
  std::shared_ptr<port> source;
  domain_memory memory;
  std::size_t shard = 0;
  sharing share = sharing::at_the_limit;
  std::shared_ptr<void> domain_use{}; ///< Held until the release.
};

/// The NICs of one auth key. Any thread.
///
/// The limit is for each port and shard. A NIC is tied to its domain's protection domain, so only
/// that domain shares it, and a domain that has none there gets one even at the limit.
class nic_pool : public std::enable_shared_from_this<nic_pool> {
public:
  nic_pool(node_context& node, std::shared_ptr<key_space> keys, std::size_t limit)
      : node_{&node}, keys_{std::move(keys)}, limit_{limit} {}

  [[nodiscard]] const std::shared_ptr<key_space>& keys() const noexcept { return keys_; }

  /// From an actor, or while the runtime's gate is open.
  [[nodiscard]] result<std::shared_ptr<nic_allocation>> allocate(nic_request request);

  /// Sends `event` to the actors of the NICs on that port.
  void tell(const port& source, const port_event& event);

  /// Lets go of the ports, though handles may remain. The shards have stopped.
  void close();

private:
  friend class nic_allocation;

  struct member {
    std::shared_ptr<nic_state> state;
    nic_info info;
    std::string port_name;
    bool dedicated = false;
    held_key key;
  };

  using member_list = std::list<member>;

  [[nodiscard]] result<member_list::iterator> build(const nic_request& request);
  void release(member_list::iterator place);

  node_context* node_; ///< Null once closed.
  std::shared_ptr<key_space> keys_;
  std::size_t limit_;
  std::mutex mutex_;
  member_list members_; ///< The one that has waited longest for a new allocation comes first.
};

/// What is behind a weft::nic.
class nic_allocation {
public:
  nic_allocation(std::shared_ptr<nic_pool> pool, nic_pool::member_list::iterator place,
                 std::shared_ptr<void> domain_use) noexcept
      : domain_use_{std::move(domain_use)}, pool_{std::move(pool)}, place_{place} {}
  nic_allocation(const nic_allocation&) = delete;
  nic_allocation& operator=(const nic_allocation&) = delete;
  ~nic_allocation() { pool_->release(place_); }

  [[nodiscard]] static nic wrap(std::shared_ptr<nic_allocation> allocation) noexcept;
  [[nodiscard]] static const std::shared_ptr<nic_allocation>& of(const nic& handle) noexcept {
    return handle.allocation_;
  }

  [[nodiscard]] nic_state& state() const noexcept { return *place_->state; }
  [[nodiscard]] nic_info info() const;

  /// The token that keeps its domain open, which also tells which domain that is.
  [[nodiscard]] const std::shared_ptr<void>& domain_use() const noexcept { return domain_use_; }

private:
  std::shared_ptr<void> domain_use_;
  std::shared_ptr<nic_pool> pool_;
  nic_pool::member_list::iterator place_;
};

} // namespace weft::detail
