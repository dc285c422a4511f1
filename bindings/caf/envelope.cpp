#include "envelope.hpp"

#include <bit>
#include <cstring>

namespace weft::detail::remote {
namespace {

struct [[gnu::packed]] envelope_header {
  envelope_kind kind;
  std::uint8_t hops;
  std::uint8_t from_bytes;
  std::uint8_t to_bytes;
  std::uint64_t sender;
  std::uint64_t receiver;
  std::uint64_t id;
};

} // namespace

std::optional<envelope> envelope::parse(std::span<const std::byte> bytes) noexcept {
  if (bytes.size() < header_bytes) {
    return std::nullopt;
  }
  auto fixed = envelope_header{};
  std::memcpy(&fixed, bytes.data(), header_bytes);
  const auto rest = bytes.subspan(header_bytes);
  const auto name_bytes = std::size_t{fixed.from_bytes} + fixed.to_bytes;
  if (rest.size() < name_bytes) {
    return std::nullopt;
  }
  const auto names = std::string_view{reinterpret_cast<const char*>(rest.data()), name_bytes};
  return envelope{fixed.kind,
                  fixed.hops,
                  fixed.sender,
                  fixed.receiver,
                  fixed.id,
                  names.substr(0, fixed.from_bytes),
                  names.substr(fixed.from_bytes),
                  rest.subspan(name_bytes)};
}

std::array<std::byte, envelope::header_bytes> envelope::header() const noexcept {
  return std::bit_cast<std::array<std::byte, header_bytes>>(
      envelope_header{kind, hops, static_cast<std::uint8_t>(from.size()),
                      static_cast<std::uint8_t>(to.size()), sender, receiver, id});
}

} // namespace weft::detail::remote
