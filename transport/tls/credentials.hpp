#pragma once

#include <memory>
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

/// How many of a key, a key file and a certificate it has.
[[nodiscard]] int count_credentials(const domain_options& source) noexcept;

} // namespace weft::detail
