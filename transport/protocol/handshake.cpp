#include "transport/protocol/handshake.hpp"

#include <optional>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/protocol/wire.hpp"

namespace weft::detail::handshake {
namespace {

struct prefix {
  std::uint16_t type = 0;
  std::uint16_t size = 0;

  void fields(auto& archive) { archive(type, size); }
};

prefix prefix_of(std::string_view bytes) {
  return unpack<prefix>(bytes.substr(magic.size())).value_or(prefix{});
}

template <std::size_t Index = 0>
std::optional<message> unpack_type(std::size_t type, std::string_view body) {
  if constexpr (Index == std::variant_size_v<message>) {
    return std::nullopt;
  } else if (type == Index + 1) {
    return unpack<std::variant_alternative_t<Index, message>>(body);
  } else {
    return unpack_type<Index + 1>(type, body);
  }
}

bool names_fit(const message& value) {
  const auto* greeting = std::get_if<hello>(&value);
  const auto* asked = std::get_if<request>(&value);
  return (greeting == nullptr ||
          std::max(greeting->name.size(), greeting->domain.size()) <= max_name_bytes) &&
         (asked == nullptr || asked->channel.size() <= max_name_bytes);
}

} // namespace

std::string encode(const message& value) {
  const auto body = std::visit([](const auto& alternative) { return pack(alternative); }, value);
  return std::string{magic} +
         pack(prefix{static_cast<std::uint16_t>(value.index() + 1),
                     static_cast<std::uint16_t>(body.size())}) +
         body;
}

result<std::size_t> expected_bytes(std::string_view start) {
  if (start.starts_with("\x16\x03")) { // As TLS begins.
    return fail(errc::authentication_failed,
                "authentication failed: the peer has a key or certificate, and this node has none");
  }
  if (!magic.starts_with(start.substr(0, magic.size()))) {
    return fail(errc::protocol_error, "the other end does not speak weft's protocol");
  }
  if (start.size() < prefix_bytes) {
    return prefix_bytes;
  }
  const auto size = prefix_of(start).size;
  if (size > max_body_bytes) {
    return fail(errc::protocol_error, "the other end announced a handshake message over 2 KiB");
  }
  return prefix_bytes + size;
}

result<message> decode(std::string_view whole) {
  auto value = unpack_type(prefix_of(whole).type, whole.substr(prefix_bytes));
  if (!value || !names_fit(*value)) {
    return fail(errc::protocol_error, "the other end sent a malformed handshake message");
  }
  return std::move(*value);
}

error lack_of_credentials() {
  return {errc::authentication_failed,
          "authentication failed: the peer asks for a key or certificate, and this node has none; "
          "set key_file (--key-file)"};
}

result<> check_compatible(const hello& ours, const hello& theirs) {
  if (std::max(ours.oldest_version, theirs.oldest_version) >
      std::min(ours.newest_version, theirs.newest_version)) {
    return fail(errc::incompatible_peer,
                fmt::format("the peer speaks protocol versions {} to {} and this node {} to {}; "
                            "upgrade the older one",
                            theirs.oldest_version, theirs.newest_version, ours.oldest_version,
                            ours.newest_version));
  }
  if (ours.domain != theirs.domain) {
    return fail(errc::incompatible_peer, fmt::format("the peer listens in domain '{}', not '{}'",
                                                     escaped(theirs.domain), escaped(ours.domain)));
  }
  return {};
}

} // namespace weft::detail::handshake
