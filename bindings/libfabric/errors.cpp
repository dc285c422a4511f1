#include "errors.hpp"

#include <cstdio>

#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>

#include "provider.hpp"

namespace weft::libfabric {

int fabric_errno(const error& why) noexcept {
  const bool has_ended = why.code() == errc::not_sent || why.code() == errc::outcome_unknown ||
                         why.code() == errc::session_reset || why.code() == errc::closed;
  if (has_ended) {
    return why.cause() == errc::timed_out               ? FI_ETIMEDOUT
           : why.cause() == errc::authentication_failed ? FI_EACCES
                                                        : FI_ECONNRESET;
  }
  switch (why.code()) {
    case errc::would_block: return FI_EAGAIN;
    case errc::cancelled:
    case errc::put_failed: return FI_ECANCELED;
    case errc::truncated: return FI_ETRUNC;
    case errc::message_too_large: return FI_EMSGSIZE;
    case errc::invalid_key: return FI_EKEYREJECTED;
    case errc::key_in_use: return FI_ENOKEY;
    case errc::access_denied:
    case errc::out_of_bounds:
    case errc::read_only_memory: return FI_EACCES;
    case errc::unmapped_memory: return FI_EFAULT;
    case errc::invalid_argument:
    case errc::length_overflow:
    case errc::misaligned: return FI_EINVAL;
    case errc::invalid_address: return FI_EADDRNOTAVAIL;
    case errc::address_in_use: return FI_EADDRINUSE;
    case errc::limit_reached:
    case errc::memlock_limit:
    case errc::system_error: return FI_ENOMEM;
    case errc::unsupported: return FI_EOPNOTSUPP;
    default: return FI_EIO;
  }
}

void tell_user(std::string_view text) noexcept {
  std::fprintf(stderr, "weft: %.*s\n", static_cast<int>(text.size()), text.data());
}

void forward_log(const log_record& record) {
  const auto level = record.level >= log_level::warning ? FI_LOG_WARN
                     : record.level == log_level::info  ? FI_LOG_INFO
                                                        : FI_LOG_DEBUG;
  if (fi_log_enabled(&provider(), level, FI_LOG_EP_CTRL) != 0) {
    fi_log(&provider(), level, FI_LOG_EP_CTRL, "weft", 0, "%s\n", record.text.c_str());
  }
}

const char* describe_failure(int code, const void* text, char* buffer, std::size_t size) noexcept {
  const auto* chosen = text != nullptr ? static_cast<const char*>(text) : fi_strerror(code);
  if (buffer == nullptr || size == 0) {
    return chosen;
  }
  std::snprintf(buffer, size, "%s", chosen);
  return buffer;
}

} // namespace weft::libfabric
