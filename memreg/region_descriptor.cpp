#include <weft/region.hpp>

#include <bit>

#include <fmt/core.h>

#include "base/bytes.hpp"
#include "base/failure.hpp"

namespace weft {
namespace {

struct packed_descriptor {
  std::array<char, 3> magic{'w', 'r', 'd'};
  std::uint8_t version = 1;
  std::uint32_t access = 0;
  std::uint64_t incarnation = 0;
  std::uint64_t key = 0;
  std::uint64_t generation = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
};

} // namespace

std::array<std::byte, region_descriptor::packed_bytes> region_descriptor::pack() const noexcept {
  return std::bit_cast<std::array<std::byte, packed_bytes>>(
      packed_descriptor{.access = static_cast<std::uint32_t>(access),
                        .incarnation = incarnation,
                        .key = key,
                        .generation = generation,
                        .address = address,
                        .length = length});
}

result<region_descriptor> region_descriptor::unpack(std::span<const std::byte> packed) {
  if (packed.size() != packed_bytes) {
    return detail::fail(errc::invalid_argument,
                        fmt::format("a packed region descriptor has {} bytes, not {}", packed_bytes,
                                    packed.size()));
  }
  const auto fields = detail::load<packed_descriptor>(packed.data());
  const auto ours = packed_descriptor{};
  if (fields.magic != ours.magic ||
      fields.access > static_cast<std::uint32_t>(rights::all | rights::nic_atomic)) {
    return detail::fail(errc::invalid_argument, "the bytes are not a region descriptor");
  }
  if (fields.version != ours.version) {
    return detail::fail(errc::incompatible_peer,
                        fmt::format("the region descriptor has version {}, and this node reads {}",
                                    fields.version, ours.version));
  }
  if (fields.length > ~fields.address) {
    return detail::fail(errc::length_overflow, "the region descriptor's range wraps around");
  }
  return region_descriptor{fields.incarnation, fields.key,    fields.generation,
                           fields.address,     fields.length, static_cast<rights>(fields.access)};
}

} // namespace weft
