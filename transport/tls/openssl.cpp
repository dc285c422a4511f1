#include "transport/tls/openssl.hpp"

#include <openssl/crypto.h>
#include <openssl/ssl.h>

namespace weft::detail {
namespace {

/// A static runtime delivers its last messages in its destructor, which may run after OpenSSL's
/// atexit handler. This leaves that handler out, unless OpenSSL was in use before weft was loaded.
/// It reads no configuration and chooses nothing else for the host.
[[gnu::constructor(101)]] void keep_openssl_through_exit() {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

} // namespace

void openssl_use::watch_for_cleanup() noexcept {
  static constinit auto watching = std::atomic<bool>{false};
  const auto no_fork = fork_guard{};
  if (watching.exchange(true)) {
    return;
  }
  // libssl registers its own handler here. They run newest first, before anything is freed.
  if (::OPENSSL_init_ssl(0, nullptr) != 1) {
    cleaned_up_ = true;
    return;
  }
  ::OPENSSL_atexit([] {
    cleaned_up_ = true;
    fork_guard::await_others();
  });
}

} // namespace weft::detail
