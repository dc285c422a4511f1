#include "boundary.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <exception>
#include <limits>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>

#include <fmt/core.h>

namespace weft::detail::c {
namespace {

// Without a destructor, so that a call from an atexit handler finds it, and reporting needs no
// heap.
struct last_failure {
  std::array<char, 1024> sentence;
  weft_status cause;
};

constinit thread_local auto last = last_failure{};

weft_status remember(errc code, std::string_view sentence, errc cause = errc::none) noexcept {
  last.sentence[sentence.copy(last.sentence.data(), last.sentence.size() - 1)] = '\0';
  last.cause = static_cast<weft_status>(cause);
  return static_cast<weft_status>(code);
}

} // namespace

weft_status report(const error& why) noexcept {
  try {
    return remember(why.code(), why.message(), why.cause());
  } catch (const std::bad_alloc&) {
    return remember(why.code(), to_string(why.code()), why.cause());
  }
}

weft_status report_exception() {
  try {
    throw;
  } catch (const tl::bad_expected_access<error>& failed) {
    return report(failed.error());
  } catch (const std::bad_alloc&) {
    return remember(errc::system_error, "out of memory", errc::limit_reached);
  } catch (const std::logic_error& misuse) {
    return remember(errc::invalid_argument, misuse.what());
  } catch (const std::exception& other) {
    return remember(errc::system_error, other.what());
  } catch (const abi::__forced_unwind&) {
    throw; // pthread_exit or pthread_cancel, which ends the process if it is swallowed.
  } catch (...) {
    return remember(errc::system_error, "an unknown exception");
  }
}

void reject(std::string_view name, std::string_view problem) {
  throw std::invalid_argument{fmt::format("{} {}", name, problem)};
}

duration duration_of(std::uint64_t nanoseconds) noexcept {
  return duration{static_cast<duration::rep>(std::min(nanoseconds, std::uint64_t{1} << 61U))};
}

result<> copy_text(std::string_view text, char* target, std::size_t capacity) {
  if (capacity == 0) {
    reject("capacity", "is 0");
  }
  (&required(target, "text"))[text.copy(target, capacity - 1)] = '\0';
  if (text.size() >= capacity) {
    return tl::unexpected{
        error{errc::truncated, fmt::format("the text needs {} bytes", text.size() + 1)}};
  }
  return {};
}

} // namespace weft::detail::c

const char* weft_status_name(weft_status status) {
  constexpr weft_status unknown = std::numeric_limits<std::uint16_t>::max();
  if (status == WEFT_OK) {
    return "ok";
  }
  // The names are string literals.
  return to_string(static_cast<weft::errc>(status < 0 || status > unknown ? unknown : status))
      .data();
}

const char* weft_last_error() {
  return weft::detail::c::last.sentence.data();
}

weft_status weft_last_cause() {
  return weft::detail::c::last.cause;
}

const char* weft_version() {
  return WEFT_VERSION;
}
