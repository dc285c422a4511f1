#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/tls/credentials.hpp"

namespace weft::detail {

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

} // namespace weft::detail
