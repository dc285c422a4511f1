#include "base/failure.hpp"

#include <system_error>
#include <utility>

namespace weft::detail {

failure fail(errc code, std::string message) {
  return failure{error{code, std::move(message)}};
}

failure fail_system(errc code, std::string_view what, int number) {
  return fail(code, std::string{what} + ": " + std::generic_category().message(number));
}

error because(errc code, const error& cause) {
  return {code, error{code}.message() + ": " + cause.message(), cause.code()};
}

std::string current_exception_text() {
  try {
    throw;
  } catch (const std::exception& thrown) {
    return thrown.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

} // namespace weft::detail
