#pragma once

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "support/results.hpp"

// What a container does to a process. None of it can be undone.

namespace weft::test {

/// Has a system call fail with EPERM, in every thread and in every child.
inline void forbid_system_call(unsigned number) {
  auto rules = std::array<sock_filter, 4>{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const auto program = sock_fprog{rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0) {
    fail("cannot install a seccomp filter");
  }
}

/// Also drops the capabilities with which root would ignore the limit. Call it before any thread
/// is started.
inline void limit_memlock(std::size_t bytes) {
  const auto limit = rlimit{bytes, bytes};
  auto header = __user_cap_header_struct{_LINUX_CAPABILITY_VERSION_3, 0};
  auto none = std::array<__user_cap_data_struct, 2>{};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || syscall(SYS_capset, &header, none.data()) != 0) {
    fail("cannot lower the memlock limit");
  }
}

} // namespace weft::test
