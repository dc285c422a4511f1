#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <system_error>

#include <openssl/err.h>

#include "base/failure.hpp"
#include "base/fork.hpp"

namespace weft::detail {

/// Every call into OpenSSL is made in the scope of one of these, and only if it is true.
///
/// OpenSSL frees its own state in OPENSSL_cleanup, whatever other threads are doing. weft keeps
/// exit() from calling that where it can. If it is called anyway, it waits for these scopes to end,
/// and later ones are false. A fork waits for them too, so that the child finds no lock held.
class openssl_use {
public:
  /// Before the first use.
  static void watch_for_cleanup() noexcept;

  explicit operator bool() const noexcept { return !cleaned_up_; }

  /// For a scope that is false.
  [[nodiscard]] static failure refusal() {
    return fail(errc::system_error, "the process has shut OpenSSL down");
  }

private:
  static inline std::atomic<bool> cleaned_up_{false};
  fork_guard no_fork_;
};

template <auto Free>
struct openssl_deleter {
  void operator()(auto* object) const noexcept {
    if (const auto usable = openssl_use{}) {
      Free(object);
    }
  }
};

template <class Object, auto Free>
using openssl_ptr = std::unique_ptr<Object, openssl_deleter<Free>>;

/// The first reason in this thread's error queue, which is left empty: it may be the host's thread.
[[nodiscard]] inline std::string take_openssl_error() {
  const auto code = ::ERR_get_error();
  ::ERR_clear_error();
  if (::ERR_GET_LIB(code) == ERR_LIB_SYS) {
    return std::generic_category().message(::ERR_GET_REASON(code));
  }
  const char* reason = ::ERR_reason_error_string(code);
  return reason != nullptr ? reason : "OpenSSL gave no reason";
}

} // namespace weft::detail
