#include "transport/tls/cluster_key.hpp"

#include <algorithm>
#include <span>
#include <stdexcept>

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include <weft/security.hpp>

#include "base/failure.hpp"
#include "base/small_file.hpp"
#include "base/text.hpp"
#include "transport/tls/openssl.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t min_key_characters = 32;
constexpr std::size_t max_keys = 2;
constexpr std::size_t max_key_file_kibibytes = 64;
constexpr std::string_view identity_prefix = "weft-";
constexpr std::size_t fingerprint_digits = 8;

/// HKDF-SHA256 without a salt.
bool derive(std::string_view key, std::string_view purpose, std::span<unsigned char> target) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  const auto context =
      openssl_ptr<EVP_PKEY_CTX, EVP_PKEY_CTX_free>{::EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr)};
  auto size = target.size();
  return context && ::EVP_PKEY_derive_init(context.get()) == 1 &&
         ::EVP_PKEY_CTX_set_hkdf_md(context.get(), ::EVP_sha256()) == 1 &&
         ::EVP_PKEY_CTX_set1_hkdf_key(context.get(), bytes(key), static_cast<int>(key.size())) ==
             1 &&
         ::EVP_PKEY_CTX_add1_hkdf_info(context.get(), bytes(purpose),
                                       static_cast<int>(purpose.size())) == 1 &&
         ::EVP_PKEY_derive(context.get(), target.data(), &size) == 1;
}

result<cluster_key> key_from(std::string_view line) {
  if (!std::ranges::all_of(line, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    return fail(errc::invalid_argument,
                "a key is one word of printable ASCII, and this has a space or another byte");
  }
  if (line.size() < min_key_characters) {
    return fail(errc::invalid_argument,
                fmt::format("the key is too short: it has {} characters and needs at least {}",
                            line.size(), min_key_characters));
  }
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  auto made = cluster_key{};
  auto identity = std::array<unsigned char, 16>{};
  if (!derive(line, "weft 1 key", made.shared) || !derive(line, "weft 1 identity", identity)) {
    return fail(errc::system_error, "HKDF: " + take_openssl_error());
  }
  made.identity = fmt::format("{}{:02x}", identity_prefix, fmt::join(identity, ""));
  return made;
}

} // namespace

std::string fingerprint_of(std::string_view identity) {
  const auto digits =
      identity.substr(std::min(identity.size(), identity_prefix.size()), fingerprint_digits);
  const bool is_identity = identity.starts_with(identity_prefix) &&
                           digits.size() == fingerprint_digits &&
                           digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return is_identity ? std::string{digits} : "";
}

std::vector<std::string> fingerprints_of(const std::vector<cluster_key>& keys) {
  auto all = std::vector<std::string>(keys.size());
  std::ranges::transform(keys, all.begin(), fingerprint_of, &cluster_key::identity);
  return all;
}

result<std::vector<cluster_key>> read_key_file(const std::string& path) {
  return read_small_file("the key file", path, max_key_file_kibibytes)
      .and_then([&](const std::string& text) {
        return parse_keys(text, "the key file '" + escaped(path) + "'");
      });
}

result<std::vector<cluster_key>> parse_keys(std::string_view text, std::string_view origin) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  constexpr std::string_view remedy = "`weft keygen` makes a key";
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  auto keys = std::vector<cluster_key>{};
  for (std::size_t number = 1; !text.empty(); ++number) {
    const auto end = std::min(text.find_first_of("\r\n"), text.size());
    const auto line = trimmed(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
    if (line.empty() || line.starts_with('#')) {
      continue;
    }
    auto key = key_from(line);
    if (key && keys.size() == max_keys) {
      return fail(errc::invalid_argument,
                  fmt::format("{}, line {}: there may be two keys at most", origin, number));
    }
    if (!key) {
      return fail(key.error().code(), fmt::format("{}, line {}: {}; {}", origin, number,
                                                  key.error().message(), remedy));
    }
    keys.push_back(std::move(*key));
  }
  if (keys.empty()) {
    return fail(errc::invalid_argument, fmt::format("{} is empty of keys; {}", origin, remedy));
  }
  return keys;
}

} // namespace detail

result<std::vector<std::string>> key_fingerprints(const std::string& key_file) {
  detail::openssl_use::watch_for_cleanup();
  return detail::read_key_file(key_file).map(detail::fingerprints_of);
}

result<std::string> generate_key() {
  detail::openssl_use::watch_for_cleanup();
  const auto usable = detail::openssl_use{};
  if (!usable) {
    return detail::openssl_use::refusal();
  }
  auto bytes = std::array<unsigned char, 32>{};
  if (::RAND_priv_bytes(bytes.data(), bytes.size()) != 1) {
    return detail::fail(errc::system_error, "RAND_priv_bytes: " + detail::take_openssl_error());
  }
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

} // namespace weft
