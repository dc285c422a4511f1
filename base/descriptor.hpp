#pragma once

#include <unistd.h>

#include <utility>

#include "base/fork.hpp"

namespace weft::detail {

/// Owns a file descriptor. A forked child has it closed, so that it keeps no connection or port of
/// its parent's open.
class descriptor {
public:
  descriptor() noexcept = default;

  /// A child that is forked before this has run inherits the file. open() leaves no such gap.
  explicit descriptor(int number) noexcept : file_{number} {}

  /// Takes what `call` gives, which must not block. errno is that of the call.
  template <class Call, class... Arguments>
  [[nodiscard]] static descriptor open(Call call, Arguments... arguments) noexcept {
    const auto no_fork = fork_guard{};
    return descriptor{static_cast<int>(call(arguments...))};
  }

  descriptor(descriptor&& other) noexcept = default;

  descriptor& operator=(descriptor&& other) noexcept {
    auto taken = descriptor{std::move(other)};
    std::swap(file_, taken.file_);
    return *this;
  }

  ~descriptor() {
    if (const int number = get(); number >= 0) {
      const auto no_fork = fork_guard{};
      file_ = {};
      ::close(number);
    }
  }

  [[nodiscard]] int get() const noexcept { return file_.number(); }
  explicit operator bool() const noexcept { return get() >= 0; }

private:
  closed_in_children file_;
};

} // namespace weft::detail
