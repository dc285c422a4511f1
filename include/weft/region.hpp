#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <weft/error.hpp>

namespace weft {

namespace detail {
class grant_state;
class region_state;
} // namespace detail

class endpoint;

template <class T>
class pending; // In weft/pending.hpp.

/// What may be done with a region, beyond weft's reading it for the host's own sends.
enum class rights : std::uint8_t {
  none = 0,
  local = 1, ///< weft may write to it for the host's own receives.
  remote_read = 2,
  remote_write = 4,
  atomic = 8,
  all = 15, ///< All of the above, and never more.
  /// In place of `atomic`: the NIC's own 64-bit add and compare-and-swap, on `verbs` only. They
  /// need nothing of the target's processor, and are not atomic against it. One that is under way
  /// when its link fails ends as `outcome_unknown`.
  nic_atomic = 16,
};

[[nodiscard]] constexpr rights operator|(rights left, rights right) noexcept {
  return static_cast<rights>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
}

[[nodiscard]] constexpr bool includes(rights held, rights wanted) noexcept {
  return (held | wanted) == held;
}

/// The values are fixed and the list is open.
enum class memory_kind : std::uint8_t { host = 0 };

struct region_options {
  rights access = rights::local;
  /// The application's choice in key_mode::scalable, and empty in key_mode::basic.
  std::optional<std::uint64_t> key{};
  memory_kind kind = memory_kind::host;
  /// Optional, for register_region. weft holds it for as long as it may touch the memory.
  std::shared_ptr<void> owner{};
  /// Lets peers name the region by this number alone: see region_descriptor::of_alias. No other
  /// open region of the domain may have it.
  std::optional<std::uint64_t> alias{};
};

/// Names a region to a peer. It has no device's key in it, so it outlives links and NICs. It dies
/// with its region or its runtime, even if the key is used again.
struct region_descriptor {
  static constexpr std::size_t packed_bytes = 48;

  std::uint64_t incarnation = 0;
  std::uint64_t key = 0;
  std::uint64_t generation = 0;
  /// What peers call the first byte: its virtual address in key_mode::basic, and 0 in scalable.
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  rights access = rights::none;

  /// Names whichever region of the peer's has that region_options::alias when an access arrives,
  /// for interfaces that exchange only a 64-bit key. An offset is then what the owner's key_mode
  /// has peers call the byte. Unlike the region's own descriptor, it is no guard against a later
  /// region or process that uses the number again.
  [[nodiscard]] static constexpr region_descriptor of_alias(std::uint64_t alias) noexcept {
    return {.key = alias, .length = ~std::uint64_t{0}, .access = rights::all};
  }

  /// The bytes carry a version.
  [[nodiscard]] std::array<std::byte, packed_bytes> pack() const noexcept;
  [[nodiscard]] static result<region_descriptor> unpack(std::span<const std::byte> packed);

  friend bool operator==(const region_descriptor&, const region_descriptor&) = default;
};

/// A part of a region, which it keeps alive. Copies name the same bytes.
class region_slice {
public:
  region_slice() noexcept = default;

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

  /// From the start of its region.
  [[nodiscard]] std::size_t offset() const noexcept { return offset_; }

  /// Holding this is as good as holding the slice, as in receive_buffer::owner.
  [[nodiscard]] const std::shared_ptr<void>& owner() const noexcept { return owner_; }

private:
  friend class region;

  std::shared_ptr<void> owner_;
  std::span<std::byte> bytes_;
  std::size_t offset_ = 0;
};

struct region_range {
  std::size_t offset = 0; ///< From the start of the region.
  std::size_t length = 0;
};

struct grant_options {
  /// After this time from the call, the grant revokes itself. To reuse its memory, still wait for
  /// grant::revoke: an access that was under way may take a moment to stop.
  std::optional<std::chrono::nanoseconds> expires_after{};
};

/// One endpoint's right to ranges of a region. Copies name the same grant, and it is revoked with
/// the last of them or with its region. Any thread.
class grant {
public:
  /// For that peer, to which it looks like a region of its own.
  [[nodiscard]] const region_descriptor& descriptor() const noexcept;

  /// As region::revoke. Its entry goes to the holder's transmit queue, or else to the domain's.
  [[nodiscard]] pending<void> revoke() const;
  [[nodiscard]] pending<void> revoke(std::uint64_t context) const;

private:
  friend class region;

  explicit grant(std::shared_ptr<detail::grant_state> state) noexcept;

  std::shared_ptr<detail::grant_state> state_;
};

/// Memory that stays registered with a domain's devices, so that no transfer to or from any part of
/// it has to register. Keep it mapped until the region is closed; if peers may access it,
/// until revoke() has completed.
///
/// Copies name the same region. It closes with the last handle or slice. Any thread.
class region {
public:
  [[nodiscard]] std::span<std::byte> bytes() const noexcept;
  [[nodiscard]] const region_descriptor& descriptor() const noexcept;

  [[nodiscard]] result<region_slice> slice(std::size_t offset, std::size_t length) const;

  /// A slice that no other allocation has, aligned to 64 bytes, and free again when its last copy
  /// is destroyed. `limit_reached` if no stretch is long enough.
  [[nodiscard]] result<region_slice> allocate(std::size_t size) const;

  /// Lets one peer at a range, with rights that the region itself need not give to all.
  [[nodiscard]] result<weft::grant> grant(const endpoint& holder, std::size_t offset,
                                          std::size_t length, rights access) const;

  /// The same for a list of ranges, which the peer sees end to end, as one region. An error names
  /// the first range that is wrong by its index.
  [[nodiscard]] result<weft::grant> grant(const endpoint& holder,
                                          std::span<const region_range> ranges, rights access,
                                          const grant_options& options = {}) const;

  /// Closes it. Once that completes, no peer's operation reads or writes it: those under way fail
  /// with `invalid_key`. A peer whose NIC has a key to it gets half of `link_timeout` to give that
  /// back, and then loses its link. Memory that weft allocated lasts until the last handle goes.
  [[nodiscard]] pending<void> revoke() const;

  /// If it is started without a callback, the domain's transmit queue gets an entry with `context`.
  [[nodiscard]] pending<void> revoke(std::uint64_t context) const;

private:
  friend class domain;

  explicit region(std::shared_ptr<detail::region_state> state) noexcept;

  std::shared_ptr<detail::region_state> state_;
};

} // namespace weft
