#include "transport/tls/credentials.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>
#include <openssl/ssl.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/tls/openssl.hpp"

namespace weft::detail {
namespace {

constexpr long max_chain_bytes = 32L << 10U;

const std::vector<cluster_key>& keys_of(const SSL* connection) {
  return static_cast<const credentials*>(SSL_CTX_get_app_data(::SSL_get_SSL_CTX(connection)))
      ->keys();
}

// In TLS 1.3 these two give an external key for SHA-256. OpenSSL's buffers hold over 128 bytes.
unsigned offer_key(SSL* connection, const char* /*hint*/, char* identity, unsigned /*room*/,
                   unsigned char* shared, unsigned /*room*/) {
  const auto& key = keys_of(connection).front();
  std::memcpy(identity, key.identity.c_str(), key.identity.size() + 1);
  std::ranges::copy(key.shared, shared);
  return sizeof key.shared;
}

/// The connection's application data is where it notes the fingerprint of a key that it lacks.
unsigned find_key(SSL* connection, const char* identity, unsigned char* shared, unsigned /*room*/) {
  for (const auto& key : keys_of(connection)) {
    if (key.identity == identity) {
      std::ranges::copy(key.shared, shared);
      return sizeof key.shared;
    }
  }
  // A fingerprint is too short to allocate.
  *static_cast<std::string*>(SSL_get_app_data(connection)) = fingerprint_of(identity);
  return 0;
}

} // namespace

int count_credentials(const domain_options& source) noexcept {
  const auto& [chain, private_key, authority] = source.certificate;
  return (source.auth_key.empty() ? 0 : 1) + (source.key_file.empty() ? 0 : 1) +
         (chain.empty() && private_key.empty() && authority.empty() ? 0 : 1);
}

result<std::shared_ptr<const credentials>> credentials::load(const domain_options& source) {
  if (count_credentials(source) == 0) {
    return nullptr;
  }
  const auto made = std::make_shared<credentials>();
  openssl_use::watch_for_cleanup();
  return made->make_context()
      .and_then([&] {
        return source.auth_key.empty() && source.key_file.empty()
                   ? made->use_certificate(source.certificate)
                   : made->use_keys(source);
      })
      .map([&] { return std::shared_ptr<const credentials>{made}; });
}

result<> credentials::make_context() {
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  ::ERR_clear_error();
  context_ = {::SSL_CTX_new(::TLS_method()), openssl_deleter<::SSL_CTX_free>{}};
  auto* made = context();
  // Without tickets every link takes a whole handshake, and nothing follows it unasked.
  if (made == nullptr || SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) != 1 ||
      ::SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") != 1 ||
      ::SSL_CTX_set_num_tickets(made, 0) != 1 || SSL_CTX_set_app_data(made, this) != 1) {
    return fail(errc::system_error, "setting up TLS 1.3: " + take_openssl_error());
  }
  SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_max_cert_list(made, max_chain_bytes);
  // The system's openssl.cnf may have set these.
  ::SSL_CTX_clear_options(made, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  // With keys no authority is trusted, so a peer that shows a certificate in their place fails.
  ::SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return {};
}

result<> credentials::use_keys(const domain_options& source) {
  auto parsed = source.key_file.empty() ? parse_keys(source.auth_key, "the option auth_key")
                                        : read_key_file(source.key_file);
  if (const auto usable = openssl_use{}) { // Only now, since reading a pipe may take any time.
    ::SSL_CTX_set_psk_client_callback(context(), offer_key);
    ::SSL_CTX_set_psk_server_callback(context(), find_key);
  }
  return parsed.map([&](std::vector<cluster_key>& found) { keys_.swap(found); });
}

result<> credentials::use_certificate(const certificate_files& files) {
  const auto unusable = [](std::string_view role, const std::string& path) {
    return fail(errc::invalid_argument, fmt::format("cannot use '{}' as the {}, in PEM form: {}",
                                                    escaped(path), role, take_openssl_error()));
  };
  if (files.chain.empty() || files.private_key.empty() || files.authority.empty()) {
    return fail(errc::invalid_argument,
                "a certificate needs all of its chain, its private key and the authority");
  }
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  // OpenSSL's own callback would ask on the host's terminal.
  ::SSL_CTX_set_default_passwd_cb(context(), [](char*, int, int, void*) { return -1; });
  if (::SSL_CTX_use_certificate_chain_file(context(), files.chain.c_str()) != 1) {
    return unusable("certificate chain", files.chain);
  }
  if (::SSL_CTX_use_PrivateKey_file(context(), files.private_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(context()) != 1) {
    return unusable("certificate's private key, without a passphrase", files.private_key);
  }
  if (::SSL_CTX_load_verify_file(context(), files.authority.c_str()) != 1) {
    return unusable("certificate authority", files.authority);
  }
  // So that an intermediate can be the authority, without its root and all that that has signed.
  ::X509_VERIFY_PARAM_set_flags(::SSL_CTX_get0_param(context()), X509_V_FLAG_PARTIAL_CHAIN);
  return {};
}

} // namespace weft::detail
