#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/network.hpp"
#include "transport/protocol/handshake.hpp"
#include "transport/protocol/role.hpp"

namespace weft::detail {

class credentials;
class tls_session;

/// Handshake messages over a connection: with credentials inside TLS, one to a record, and none
/// before the peer has proved itself. It never reads past the end of one, so the connection can go
/// on as a link.
class control_channel {
public:
  /// `own_credentials` is null in a domain that does not authenticate.
  control_channel(std::unique_ptr<stream> connection, role side,
                  std::shared_ptr<const credentials> own_credentials) noexcept
      : connection_{std::move(connection)}, side_{side}, credentials_{std::move(own_credentials)} {}

  [[nodiscard]] stream& connection() const noexcept { return *connection_; }
  [[nodiscard]] std::unique_ptr<stream> release() noexcept { return std::move(connection_); }
  /// Null without credentials.
  [[nodiscard]] const std::shared_ptr<tls_session>& security() const noexcept { return tls_; }

  /// Whether its next step is the key exchange, which takes milliseconds of the processor.
  [[nodiscard]] bool needs_key_exchange() const noexcept { return credentials_ && !tls_; }

  [[nodiscard]] bool is_authenticated() const noexcept;

  /// For a dialler, before its first send: has the ClientHello ask to be served first.
  void announce_resumption() noexcept { resuming_ = true; }

  /// For an acceptor that has read the first unit: whether that asks so. Nothing proves it.
  [[nodiscard]] bool claims_resumption() const noexcept;

  /// Reads, and does nothing with it. True once a whole unit waits for receive(): a message, or
  /// with credentials a record.
  [[nodiscard]] result<bool> read_unit();

  /// The units that receive() has taken.
  [[nodiscard]] std::size_t units_taken() const noexcept { return units_taken_; }

  [[nodiscard]] std::size_t bytes_read() const noexcept { return bytes_read_; }

  /// `would_block` if nothing could be written.
  [[nodiscard]] result<> send(const handshake::message& value);
  /// Says why, if it can. The caller then drops the connection.
  void refuse(handshake::reason why, std::uint64_t hint = 0);
  /// Empty until a whole message has come. With certificates, a hello has the name in the peer's.
  [[nodiscard]] result<std::optional<handshake::message>> receive();

private:
  [[nodiscard]] result<> write(const_bytes bytes);
  [[nodiscard]] result<> write_records();
  [[nodiscard]] result<> begin_tls();
  [[nodiscard]] result<std::string> open_record(const std::string& record);

  std::unique_ptr<stream> connection_;
  role side_;
  std::shared_ptr<const credentials> credentials_;
  std::shared_ptr<tls_session> tls_; ///< Made late, so that a silent stranger costs none.
  std::string partial_;
  std::string held_; ///< The dialler's first message, until TLS is established.
  std::size_t units_taken_ = 0;
  std::size_t bytes_read_ = 0;
  bool resuming_ = false;
};

} // namespace weft::detail
