#include "memreg/mapping.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <new>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

result<mapping> map(std::size_t size, int protection, int flags, int file) {
  const auto no_fork = fork_guard{};
  void* start = ::mmap(nullptr, size, protection, flags, file, 0);
  if (start == MAP_FAILED) {
    return fail_system(errc::system_error, "mmap", errno);
  }
  ::madvise(start, size, MADV_DONTFORK);
  // A child may have mapped something of its own there.
  return mapping{static_cast<std::byte*>(start),
                 unless_inherited([size](std::byte* base) { ::munmap(base, size); })};
}

} // namespace

mapping map_private(std::size_t size) {
  auto memory = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (!memory) {
    throw std::bad_alloc{};
  }
  return std::move(*memory);
}

result<sealed_memory> create_sealed(std::size_t size) {
  // Past that limit, ftruncate raises SIGXFSZ, which ends the process.
  if (auto limit = rlimit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    return fail_system(errc::system_error, "making shared memory", EFBIG);
  }
  auto file = descriptor::open(::memfd_create, "weft", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (!file) {
    return fail_system(errc::system_error, "memfd_create", errno);
  }
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
    return fail_system(errc::system_error, "ftruncate of a memfd", errno);
  }
  auto memory = map(size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get());
  if (!memory) {
    return failure{memory.error()};
  }
  // F_SEAL_FUTURE_WRITE spares the mapping that exists already.
  constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
  if (::fcntl(file.get(), F_ADD_SEALS, seals) != 0) {
    return fail_system(errc::system_error, "sealing a memfd", errno);
  }
  return sealed_memory{std::move(*memory), std::move(file)};
}

result<mapping> map_sealed(const descriptor& file, std::size_t size) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  struct statfs system {}; // A hugetlbfs memfd can raise SIGBUS even within its length.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      static_cast<std::size_t>(status.st_size) != size || ::fstatfs(file.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return fail(errc::protocol_error, "the peer's shared memory is not a sealed memfd of its size");
  }
  return map(size, PROT_READ, MAP_SHARED, file.get());
}

} // namespace weft::detail
