#pragma once

#include <sys/eventfd.h>

#include <cerrno>
#include <utility>

#include "base/descriptor.hpp"
#include "base/failure.hpp"

namespace weft::detail {

/// A descriptor that is readable from ring() until clear(). Any thread; it never blocks.
class doorbell {
public:
  [[nodiscard]] static result<doorbell> open() {
    auto file = descriptor::open(::eventfd, 0U, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!file) {
      return fail_system(errc::system_error, "eventfd", errno);
    }
    return doorbell{std::move(file)};
  }

  [[nodiscard]] int handle() const noexcept { return file_.get(); }

  void ring() const noexcept { ::eventfd_write(handle(), 1); }

  void clear() const noexcept {
    auto rings = eventfd_t{};
    ::eventfd_read(handle(), &rings);
  }

private:
  explicit doorbell(descriptor file) noexcept : file_{std::move(file)} {}

  descriptor file_;
};

} // namespace weft::detail
