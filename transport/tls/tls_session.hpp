#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.hpp>

#include "base/byte_queue.hpp"
#include "base/bytes.hpp"
#include "transport/protocol/role.hpp"

struct bio_method_st;
struct ssl_st;

namespace weft::detail {

class credentials;

/// One end of a TLS 1.3 connection. It does no I/O, so the one that was authenticated over the
/// handshake's TCP connection can go on over whichever link that agrees on.
class tls_session {
public:
  static constexpr std::size_t max_record_bytes = std::size_t{16} << 10U; ///< Of plain text.

  /// An ALPN list. In a ClientHello, it says that the dialler has a session to resume.
  static constexpr std::string_view resumption_hint = "\x0dweft-resume/1";

  /// A dialler's first flight is then in output(), with the hint if it is `resuming`.
  [[nodiscard]] static result<std::shared_ptr<tls_session>> begin(
      std::shared_ptr<const credentials> own_credentials, role side, bool resuming = false);

  /// Takes what it needs from the start of `input`, and gives the size of the plain text that it
  /// has put in `target`: zero once both are used up. It also carries the handshake forward.
  /// Nothing of a record is given out before all of it has been checked.
  [[nodiscard]] result<std::size_t> open(const_bytes& input, mutable_bytes target);
  /// Adds records to output(). Needs established().
  [[nodiscard]] result<> encrypt(const_bytes plain);

  [[nodiscard]] const_bytes output() const noexcept { return output_.bytes(); }
  void consume(std::size_t size) noexcept;

  /// Whether the peer has proved itself.
  [[nodiscard]] bool established() const noexcept { return established_; }
  /// From its certificate, if it has shown one.
  [[nodiscard]] const std::optional<std::string>& peer_name() const noexcept { return peer_name_; }

  /// Gives memory back if no record is under way.
  void trim();

private:
  [[nodiscard]] static const bio_method_st* memory_method();
  [[nodiscard]] result<> shake_hands();
  [[nodiscard]] error fault();
  [[nodiscard]] std::string key_mismatch() const;

  std::shared_ptr<const credentials> credentials_;
  std::shared_ptr<ssl_st> connection_;
  const_bytes* input_ = nullptr; ///< During open().
  byte_queue output_;
  std::uint64_t records_under_key_ = 0;
  std::optional<std::string> peer_name_;
  std::string unknown_key_;        ///< The fingerprint of the dialler's, if this side lacks that.
  bool output_overflowed_ = false; ///< There was no memory for a record.
  bool established_ = false;
  bool heard_ = false; ///< Plain text has come, so the peer has accepted this side too.
};

} // namespace weft::detail
