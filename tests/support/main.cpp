#include <exception>
#include <iostream>

#include <boost/test/unit_test.hpp>

#include "support/environment.hpp"
#include "support/waiting.hpp"

int main(int argc, char** argv) try {
  constexpr auto skipped = 77;
  if (const auto reason = weft::test::reason_to_skip()) {
    std::cout << "skipped: " << *reason << '\n';
    return skipped;
  }
  const auto status = boost::unit_test::unit_test_main([] { return true; }, argc, argv);
  if (const auto repeats = weft::test::outcome::repeats(); repeats != 0) {
    std::cerr << "error: " << repeats << " completions ran more than once\n";
    return 1;
  }
  return status;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
