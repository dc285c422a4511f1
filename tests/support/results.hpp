#pragma once

#include <ostream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include <weft/weft.hpp>

namespace weft {

// So that a failed check shows its operands.

inline std::ostream& operator<<(std::ostream& out, errc code) {
  return out << to_string(code);
}

inline std::ostream& operator<<(std::ostream& out, transport kind) {
  return out << to_string(kind);
}

inline std::ostream& operator<<(std::ostream& out, event_kind kind) {
  return out << to_string(kind);
}

inline std::ostream& operator<<(std::ostream& out, endpoint_status status) {
  return out << to_string(status);
}

inline std::ostream& operator<<(std::ostream& out, message_id id) {
  return out << "id " << static_cast<unsigned>(id);
}

} // namespace weft

namespace weft::test {

/// In place of std::source_location, which Clang 16 refuses as a template's default argument.
struct place {
  static place current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) noexcept {
    return {file, line};
  }

  const char* file;
  int line;
};

/// Ends the test. It throws, because Boost's assertions belong to the test's own thread.
[[noreturn]] inline void fail(const std::string& what, place where = place::current()) {
  throw std::runtime_error{std::string{where.file} + ":" + std::to_string(where.line) + ": " +
                           what};
}

/// The value of a step that has to succeed.
template <class T>
T must(result<T> step, place where = place::current()) {
  if (!step) {
    fail(std::string{to_string(step.error().code())} + ": " + step.error().message(), where);
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*step);
  }
}

/// Empty for a success.
template <class T>
[[nodiscard]] error error_of(const result<T>& step) {
  return step ? error{} : step.error();
}

template <class T>
[[nodiscard]] errc code_of(const result<T>& step) {
  return error_of(step).code();
}

[[nodiscard]] inline bool mentions(const error& failure, const std::string& words) {
  return failure.message().find(words) != std::string::npos;
}

} // namespace weft::test
