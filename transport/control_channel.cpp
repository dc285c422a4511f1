#include "transport/control_channel.hpp"

#include <array>
#include <tuple>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {

result<> control_channel::send(const handshake::message& value) {
  const auto bytes = handshake::encode(value);
  const auto written = connection_->write(std::array{const_bytes{std::as_bytes(std::span{bytes})}});
  if (!written) {
    return failure{written.error()};
  }
  if (*written == 0) {
    return fail(errc::would_block);
  }
  if (*written != bytes.size()) {
    // The two sides take turns, so only a peer that has stopped reading can fill the socket.
    return fail(errc::link_lost, "the peer does not read the handshake");
  }
  return {};
}

void control_channel::refuse(handshake::reason why, std::uint64_t hint) {
  std::ignore = send(handshake::refusal{why, hint});
}

result<std::optional<handshake::message>> control_channel::receive() {
  while (true) {
    const auto wanted = handshake::expected_bytes(partial_);
    if (!wanted) {
      return failure{wanted.error()};
    }
    const auto have = partial_.size();
    if (have == *wanted) {
      return handshake::decode(std::exchange(partial_, {}));
    }
    partial_.resize(*wanted);
    const auto size =
        connection_->read(std::array{std::as_writable_bytes(std::span{partial_}).subspan(have)});
    partial_.resize(have + size.value_or(0));
    if (!size) {
      return failure{size.error()};
    }
    if (*size == 0) {
      return std::nullopt;
    }
  }
}

} // namespace weft::detail
