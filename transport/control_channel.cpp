#include "transport/control_channel.hpp"

#include <array>

#include "base/failure.hpp"
#include "transport/tls/tls_session.hpp"

namespace weft::detail {
namespace {

const_bytes bytes_in(std::string_view text) {
  return std::as_bytes(std::span{text});
}

/// As handshake::expected_bytes, for a TLS record (RFC 8446, section 5).
result<std::size_t> expected_record_bytes(std::string_view start) {
  constexpr std::size_t header = 5;
  constexpr std::size_t max_body = tls_session::max_record_bytes + 256;
  const auto byte = [start](std::size_t index) { return static_cast<std::uint8_t>(start[index]); };
  if (start.starts_with(handshake::magic)) {
    return fail(errc::authentication_failed,
                "authentication failed: the peer has no key or certificate");
  }
  if (start.size() < header && handshake::magic.starts_with(start)) {
    return header;
  }
  const auto body = start.size() < header ? 0 : (std::size_t{byte(3)} << 8U) + byte(4);
  if (byte(0) < 20 || byte(0) > 23 || body > max_body) {
    return fail(errc::protocol_error, "the other end does not speak weft's protocol");
  }
  return header + body;
}

} // namespace

bool control_channel::is_authenticated() const noexcept {
  return tls_ && tls_->established();
}

bool control_channel::claims_resumption() const noexcept {
  return partial_.find(tls_session::resumption_hint) != std::string::npos;
}

result<> control_channel::write(const_bytes bytes) {
  const auto written = connection_->write(std::array{bytes});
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

result<> control_channel::write_records() {
  const auto records = tls_->output();
  return records.empty() ? result<>{} : write(records).map([&] { tls_->consume(records.size()); });
}

result<> control_channel::begin_tls() {
  return tls_ ? result<>{} : tls_session::begin(credentials_, side_, resuming_).map([&](auto made) {
    tls_ = std::move(made);
  });
}

result<> control_channel::send(const handshake::message& value) {
  auto bytes = handshake::encode(value);
  if (!credentials_) {
    return write(bytes_in(bytes));
  }
  return begin_tls()
      .and_then([&] {
        if (tls_->established()) {
          return tls_->encrypt(bytes_in(bytes));
        }
        held_ = std::move(bytes);
        return result<>{};
      })
      .and_then([&] { return write_records(); });
}

void control_channel::refuse(handshake::reason why, std::uint64_t hint) {
  std::ignore = send(handshake::refusal{why, hint});
}

result<bool> control_channel::read_unit() {
  while (true) {
    const auto wanted =
        credentials_ ? expected_record_bytes(partial_) : handshake::expected_bytes(partial_);
    if (!wanted) {
      if (wanted.error().code() == errc::authentication_failed && side_ == role::acceptor) {
        // One side speaks TLS and the other does not. Either kind of dialler understands this.
        std::ignore =
            write(bytes_in(handshake::encode(handshake::refusal{handshake::reason::unproven})));
      }
      return failure{wanted.error()};
    }
    const auto have = partial_.size();
    if (have == *wanted) {
      return true;
    }
    partial_.resize(*wanted);
    const auto size =
        connection_->read(std::array{std::as_writable_bytes(std::span{partial_}).subspan(have)});
    partial_.resize(have + size.value_or(0));
    bytes_read_ += size.value_or(0);
    if (size.value_or(0) == 0) {
      return size.map([](std::size_t /*none*/) { return false; });
    }
  }
}

result<std::string> control_channel::open_record(const std::string& record) {
  auto input = bytes_in(record);
  auto plain = std::string(record.size(), '\0');
  auto opened =
      tls_->open(input, std::as_writable_bytes(std::span{plain})).and_then([&](std::size_t size) {
        plain.resize(size);
        return tls_->established() && !held_.empty()
                   ? tls_->encrypt(bytes_in(std::exchange(held_, {})))
                   : result<>{};
      });
  auto answered = write_records(); // After a failure too: the alert tells the peer why.
  return opened.and_then([&] { return answered; }).map([&] { return std::move(plain); });
}

result<std::optional<handshake::message>> control_channel::receive() {
  const auto whole = read_unit();
  if (!whole || !*whole) {
    return whole.map([](bool /*not yet*/) { return std::optional<handshake::message>{}; });
  }
  ++units_taken_;
  auto unit = result<std::string>{std::exchange(partial_, {})};
  if (credentials_) {
    unit = begin_tls().and_then([&] { return open_record(*unit); });
  }
  if (!unit || unit->empty()) { // One record a call. The connection stays readable for the next.
    return unit.map([](const auto& /*nothing*/) { return std::optional<handshake::message>{}; });
  }
  if (handshake::expected_bytes(*unit) != unit->size()) {
    return fail(errc::protocol_error, "the peer sent a record that is not one handshake message");
  }
  return handshake::decode(*unit).map([&](handshake::message value) {
    if (auto* hello = std::get_if<handshake::hello>(&value); hello != nullptr && tls_) {
      hello->name = tls_->peer_name().value_or(hello->name);
    }
    return std::optional{std::move(value)};
  });
}

} // namespace weft::detail
