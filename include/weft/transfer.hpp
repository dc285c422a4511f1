#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <weft/buffer.hpp>
#include <weft/error.hpp>
#include <weft/region.hpp>

namespace weft {

namespace detail {
struct transfer_plan;
}

/// `count` ranges of `length` bytes, at even steps at both ends.
template <class Byte>
struct strided_part {
  std::span<Byte> local{}; ///< Holds all of the ranges. The first is at its start.
  region_descriptor region{};
  std::uint64_t offset = 0; ///< Of the first range, from the start of the region.
  std::size_t length = 0;
  std::size_t count = 0;
  std::size_t local_stride = 0; ///< From the start of one range to the start of the next.
  std::uint64_t remote_stride = 0;
};

/// A put or a get of many ranges, which is prepared once and run any number of times.
///
///     const auto pages = weft::transfer::get(parts).value();
///     peer.run(pages, {.timeout = 50ms}).then([](const weft::result<>& outcome) { ... });
///
/// Preparing checks every range against its descriptor's length and rights, and checks that its
/// local memory is mapped. The error's message names the first range that is wrong by its index.
/// Ranges that follow each other in memory are merged, at each end by itself.
///
/// The list need not outlast the call. The local memory stays the host's, and has to be there
/// whenever the transfer is running. Copies name the same transfer. Any thread.
class transfer {
public:
  [[nodiscard]] static result<transfer> put(std::span<const put_part> parts);
  [[nodiscard]] static result<transfer> get(std::span<const get_part> parts);
  [[nodiscard]] static result<transfer> put_strided(const strided_part<const std::byte>& parts);
  [[nodiscard]] static result<transfer> get_strided(const strided_part<std::byte>& parts);

  [[nodiscard]] std::size_t size_bytes() const noexcept;

  /// How many ranges the peer is told of, after merging.
  [[nodiscard]] std::size_t remote_ranges() const noexcept;

private:
  friend class endpoint;
  explicit transfer(std::shared_ptr<const detail::transfer_plan> plan) noexcept;

  std::shared_ptr<const detail::transfer_plan> plan_;
};

} // namespace weft
