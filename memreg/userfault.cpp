#include "memreg/userfault.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

#include <fmt/core.h>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

failure unavailable(std::string_view call) {
  auto why = fail_system(errc::system_error, call, errno);
  return is_exhaustion(why.value())
             ? why
             : fail(errc::unsupported, why.value().message() +
                                           "; use Linux 5.19 or later (6.10 on arm64), and allow "
                                           "userfaultfd in the seccomp profile");
}

} // namespace

result<userfault> userfault::open() {
  auto opened = userfault{};
  opened.file_ =
      descriptor::open(::syscall, SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
  if (!opened.file_) {
    return unavailable("userfaultfd");
  }
  auto wanted = uffdio_api{UFFD_API,
                           UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                               UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_WP_HUGETLBFS_SHMEM,
                           0};
  if (::ioctl(opened.handle(), UFFDIO_API, &wanted) != 0) {
    return unavailable("userfaultfd with unmap events and write protection");
  }
  opened.probe_page_ = map_private(page_bytes());
  return opened.add(address_range::of({opened.probe_page_.get(), page_bytes()})).map([&] {
    return std::move(opened);
  });
}

result<> userfault::add(address_range pages) const {
  auto request = uffdio_register{{pages.begin, pages.size()}, UFFDIO_REGISTER_MODE_WP, 0};
  if (::ioctl(handle(), UFFDIO_REGISTER, &request) == 0) {
    return {};
  }
  const int number = errno;
  const auto what = fmt::format("watching {} bytes at {:#x}", pages.size(), pages.begin);
  if (number == EINVAL || number == EPERM) {
    return fail(errc::unsupported, what + ": the kernel cannot watch such a mapping, as of a file");
  }
  return fail_system(number == EBUSY ? errc::busy : errc::system_error, what, number);
}

void userfault::remove(address_range pages) const noexcept {
  // It fails where the pages have gone, and their registration with them.
  auto request = uffdio_range{pages.begin, pages.size()};
  ::ioctl(handle(), UFFDIO_UNREGISTER, &request);
}

std::optional<address_range> userfault::next_event() const noexcept {
  auto event = uffd_msg{};
  if (::read(handle(), &event, sizeof event) != sizeof event) {
    return std::nullopt;
  }
  if (event.event == UFFD_EVENT_REMAP) {
    return address_range{event.arg.remap.from, event.arg.remap.from + event.arg.remap.len};
  }
  return address_range{event.arg.remove.start, event.arg.remove.end};
}

bool userfault::is_pending(std::size_t probed_bytes) const noexcept {
  // Lifts a protection that was never set. While an event is pending, it fails with EAGAIN.
  auto request =
      uffdio_writeprotect{{reinterpret_cast<std::uintptr_t>(probe_page_.get()), probed_bytes},
                          UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  return ::ioctl(handle(), UFFDIO_WRITEPROTECT, &request) != 0 && errno == EAGAIN;
}

bool userfault::settled() const noexcept {
  return !is_pending(quick_probe_works_ ? 0 : page_bytes());
}

void userfault::cause_event() const noexcept {
  ::madvise(probe_page_.get(), page_bytes(), MADV_DONTNEED);
}

void userfault::try_quick_probe() noexcept {
  quick_probe_works_ = is_pending(0);
}

} // namespace weft::detail
