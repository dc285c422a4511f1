#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <weft/options.hpp>

#include "transport/tls/cluster_key.hpp"

struct ssl_ctx_st;

namespace weft::detail {

/// Keys or a certificate, as they were at one moment, and the TLS settings to prove them with. Any
/// thread.
class credentials {
public:
  /// Null if `source` names none.
  [[nodiscard]] static result<std::shared_ptr<const credentials>> load(
      const domain_options& source);

  /// The first dials. Empty with a certificate.
  [[nodiscard]] const std::vector<cluster_key>& keys() const noexcept { return keys_; }
  [[nodiscard]] ssl_ctx_st* context() const noexcept { return context_.get(); }

private:
  [[nodiscard]] result<> make_context();
  [[nodiscard]] result<> use_keys(const domain_options& source);
  [[nodiscard]] result<> use_certificate(const certificate_files& files);

  std::vector<cluster_key> keys_;
  std::shared_ptr<ssl_ctx_st> context_;
};

/// The credentials that new handshakes use. Those under way, and links, keep theirs. Any thread.
class credential_slot {
public:
  [[nodiscard]] static result<std::shared_ptr<credential_slot>> open(const domain_options& source);

  /// Null for a domain that does not authenticate, and then always.
  [[nodiscard]] std::shared_ptr<const credentials> current() const;
  /// Tells auth keys apart. Empty without one.
  [[nodiscard]] std::string key_identity() const;
  /// Reads the files again, or takes `auth_key` in their place. After an error nothing has changed.
  [[nodiscard]] result<> reload(const std::optional<std::string>& auth_key);

private:
  std::mutex reloading_; ///< Held while files are read, so no shard waits for it.
  domain_options source_;
  mutable std::mutex mutex_;
  std::shared_ptr<const credentials> current_;
};

/// How many of a key, a key file and a certificate it has.
[[nodiscard]] int count_credentials(const domain_options& source) noexcept;

} // namespace weft::detail
