#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>

#include <weft/runtime.hpp>

#include "address_vector.hpp"
#include "attributes.hpp"

namespace weft::libfabric {

/// The provider's own messages. Those of a program are all posted or tagged.
namespace message_ids {
/// A dialler's first message: its name, as socket_address::text() gives it.
inline constexpr auto hello = message_id{0xfab0};
/// Follows a write or an atomic that has remote CQ data: see remote_data.
inline constexpr auto remote_data = message_id{0xfab1};
} // namespace message_ids

/// The session with one other endpoint.
struct peer {
  weft::endpoint out;
  weft::endpoint in; ///< The same, unless the peer is this endpoint itself.
  /// Some completed, or had no completion, before they arrived.
  std::atomic<bool> has_early_sends{false};
  std::atomic<bool> has_ended{false};
  std::atomic<bool> has_failed{false}; ///< It has ended, and not in order.
};

/// An endpoint's sessions, by the indexes of its address vector.
///
/// A session is dialled at the first operation that names its peer, unless the peer has dialled
/// first. Both ends name the same channel, so two that dial at once still get one session. An ended
/// session stays in the table, and refuses operations: going on in a new one would hide a gap. It
/// goes when the address is removed, or the peer dials again. Any thread.
class peer_table final : address_vector::watcher {
public:
  peer_table(address_vector& addresses, const runtime& node);
  peer_table(const peer_table&) = delete;
  peer_table& operator=(const peer_table&) = delete;
  ~peer_table();

  /// Has the node listen, and gives the endpoint's name. No hello is handled before that is known.
  [[nodiscard]] result<socket_address> listen(const socket_address& where);

  /// Null if there is no such address. It is valid until that is removed. Not on the shard.
  [[nodiscard]] peer* find(fi_addr_t index) {
    if (index < max_addresses) [[likely]] {
      // Acquire: both pair with publish().
      if (const auto* page = pages_[index / page_slots].load(std::memory_order_acquire)) {
        if (auto* known = (*page)[index % page_slots].load(std::memory_order_acquire)) [[likely]] {
          return known;
        }
      }
    }
    return find_or_dial(index);
  }

  /// The index of the peer that a message came from, or FI_ADDR_NOTAVAIL.
  [[nodiscard]] static fi_addr_t index_of(const weft::endpoint& source) noexcept {
    return reinterpret_cast<fi_addr_t>(source.context()) - 1;
  }

  /// `known` is also for a session that was never one of the table's.
  enum class ending : std::uint8_t { known, plain, after_early_sends };

  // On the shard.
  void handle_hello(const weft::endpoint& from, const std::string& name);
  [[nodiscard]] ending handle_end(const weft::endpoint& ended, bool is_orderly);

  /// Closes every session in order.
  void close_all();

private:
  static constexpr std::size_t page_slots = 1024;
  using page = std::array<std::atomic<peer*>, page_slots>;

  struct record {
    /// The last is the current one. Another thread may still be using an earlier one.
    std::list<peer> sessions;
    bool awaits_own_hello = false;
    weft::endpoint paused{}; ///< Until then.
  };

  [[nodiscard]] peer* find_or_dial(fi_addr_t index);
  [[nodiscard]] result<> dial_self();
  void handle_hello_sent(const std::string& name);

  // Under the address vector's mutex.
  void handle_insert(const std::string& name) override;
  void handle_remove(const std::string& name) override;
  [[nodiscard]] result<> dial(const std::string& name, record& known);
  peer* publish(fi_addr_t index, const std::string& name, peer& session);
  void withdraw(const std::string& name);
  [[nodiscard]] std::string channel_with(const std::string& name) const;
  void label(const std::string& name, const record& known) const;

  address_vector* addresses_;
  const runtime* node_;
  std::array<std::atomic<page*>, max_addresses / page_slots> pages_{};
  std::mutex self_mutex_; ///< Held while this endpoint dials itself. Taken first.

  // Under the address vector's mutex.
  std::string own_name_;
  std::map<std::string, record> records_;
  std::multimap<std::string, fi_addr_t> published_;
  weft::endpoint from_self_;
};

} // namespace weft::libfabric
