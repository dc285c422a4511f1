#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <weft/error.hpp>

namespace weft::cli {

/// Ends the command with exit status 1. Its text is for the user.
class failure : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;

  failure(const std::string& attempt, const error& cause)
      : std::runtime_error{attempt + ": " + cause.message()} {}

  failure(const std::string& attempt, int error_number)
      : std::runtime_error{attempt + ": " + std::generic_category().message(error_number)} {}
};

template <class T>
[[nodiscard]] T value_or_throw(result<T> outcome) {
  if (!outcome) {
    throw failure{outcome.error().message()};
  }
  return std::move(*outcome);
}

} // namespace weft::cli
