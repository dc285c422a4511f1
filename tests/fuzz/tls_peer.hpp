#pragma once

#include <memory>

#include "fuzz/target.hpp"
#include "transport/tls/credentials.hpp"
#include "transport/tls/tls_session.hpp"

namespace weft::detail::fuzz {

/// The key of the side under test, and one that it does not know.
[[nodiscard]] const std::shared_ptr<const credentials>& right_key();
[[nodiscard]] const std::shared_ptr<const credentials>& wrong_key();

/// The other end of a TLS connection. No input can forge a record, so this encrypts the input's
/// bytes: it stands for a peer that has the key and sends nonsense.
class tls_peer {
public:
  tls_peer(std::shared_ptr<const credentials> proof, role side);

  /// Shakes hands in memory, and gives the end under test. This one is the dialler.
  [[nodiscard]] std::shared_ptr<tls_session> connect();

  /// False if the records are not valid. What they hold is dropped.
  bool hear(const_bytes records);

  /// What it has to say by itself, and then `plain` if the handshake is over.
  [[nodiscard]] std::string say(const_bytes plain = {});

private:
  std::shared_ptr<tls_session> session_;
};

} // namespace weft::detail::fuzz
