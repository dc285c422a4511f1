#pragma once

#include <string>
#include <string_view>

#include <weft/error.hpp>
#include <weft/log.hpp>

namespace weft::libfabric {

/// The positive libfabric code for one of weft's errors.
[[nodiscard]] int fabric_errno(const error& why) noexcept;

/// Writes a line to standard error. It is for what the user has to act on: libfabric's own log is
/// off by default, and the programs above it print only an error's number.
void tell_user(std::string_view text) noexcept;

/// Passes a record of weft's log to libfabric's.
void forward_log(const log_record& record);

/// The text of a failure, as fi_cq_strerror and fi_eq_strerror give it.
[[nodiscard]] const char* describe_failure(int code, const void* text, char* buffer,
                                           std::size_t size) noexcept;

} // namespace weft::libfabric
