#pragma once

#include <memory>
#include <string>
#include <system_error>

#include <openssl/err.h>

namespace weft::detail {

template <auto Free>
struct openssl_deleter {
  void operator()(auto* object) const noexcept { Free(object); }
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
