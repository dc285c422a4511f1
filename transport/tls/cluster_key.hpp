#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.hpp>

namespace weft::detail {

/// What TLS needs of a key. Both parts are derived from its text.
struct cluster_key {
  std::string identity; ///< Sent in the clear, so that the acceptor knows which key is meant.
  std::array<unsigned char, 32> shared{};
};

/// The first eight digits of an identity. Empty if the text is no key's identity.
[[nodiscard]] std::string fingerprint_of(std::string_view identity);
[[nodiscard]] std::vector<std::string> fingerprints_of(const std::vector<cluster_key>& keys);

[[nodiscard]] result<std::vector<cluster_key>> read_key_file(const std::string& path);

/// Reads the one or two keys of a key file. Errors begin with `origin`, and never quote a key.
[[nodiscard]] result<std::vector<cluster_key>> parse_keys(std::string_view text,
                                                          std::string_view origin);

} // namespace weft::detail
