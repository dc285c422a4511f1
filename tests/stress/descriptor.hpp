#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace weft::test {

/// Gives what a system call returned, and ends the test if that was a failure.
template <class Value>
Value checked(Value returned, const char* call) {
  if (returned < 0) {
    throw std::system_error{errno, std::generic_category(), call};
  }
  return returned;
}

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() = default;
  explicit descriptor(int number) noexcept : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}

  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  ~descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }

  [[nodiscard]] int get() const noexcept { return number_; }

private:
  int number_ = -1;
};

} // namespace weft::test
