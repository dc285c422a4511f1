#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <weft/error.hpp>

namespace weft {

/// Which links of a domain that has credentials are encrypted. If the two ends differ, a link is
/// encrypted when either asks for it. Shared memory never is.
enum class encryption : std::uint8_t {
  tcp = 0,
  all = 1,  ///< Also `verbs` and `ud`. Puts and gets then travel as messages.
  none = 2, ///< Only the handshake is.
};

/// Paths of PEM files, for mutual TLS in place of a key. Set all three or none.
struct certificate_files {
  /// This node's certificate, then any intermediates. Peers know the node by its first DNS or URI
  /// name, or else its common name.
  std::string chain{};
  std::string private_key{}; ///< Without a passphrase.
  std::string authority{};   ///< Any peer whose certificate leads to one of these is let in.
};

/// A new cluster key: one line for a key file, without its newline.
[[nodiscard]] result<std::string> generate_key();

/// Eight hexadecimal digits for each key of a key file, by which errors and status name the key.
/// They do not help to guess it.
[[nodiscard]] result<std::vector<std::string>> key_fingerprints(const std::string& key_file);

} // namespace weft
