#include "base/failure.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <exception>
#include <new>
#include <system_error>
#include <utility>

#include <fmt/format.h>

namespace weft::detail {
namespace {

constexpr std::string_view memory_limits =
    "the process is at its limit of memory (`ulimit -v`, `ulimit -d`) or of mappings "
    "(vm.max_map_count)";

std::string value_of(decltype(RLIMIT_NOFILE) resource) {
  auto limit = rlimit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
             ? std::to_string(limit.rlim_cur)
             : "unlimited";
}

/// The limit that an errno value stands for in the calls that weft makes, or nothing.
std::string limit_behind(int number) {
  switch (number) {
    case EMFILE:
      return fmt::format("the limit on descriptors (RLIMIT_NOFILE) is {}; raise `ulimit -n`",
                         value_of(RLIMIT_NOFILE));
    case ENFILE: return "the machine is at its limit of descriptors; raise fs.file-max";
    case EFBIG:
      return fmt::format("the limit on file sizes (RLIMIT_FSIZE) is {}; raise `ulimit -f`",
                         value_of(RLIMIT_FSIZE));
    case ENOMEM: return std::string{memory_limits};
    case ENOBUFS: return "the kernel is at its limit of memory for sockets";
    default: return {};
  }
}

/// The same for what is thrown, which is by a thread's start or by epoll_ctl.
std::string limit_behind_exception(int number) {
  switch (number) {
    case EAGAIN:
      return fmt::format(
          "the process is at its limit of threads (`ulimit -u`, RLIMIT_NPROC, is {}; or pids.max), "
          "or of memory for their stacks (`ulimit -v`, vm.max_map_count)",
          value_of(RLIMIT_NPROC));
    case ENOSPC: return "epoll is at its limit of descriptors; raise fs.epoll.max_user_watches";
    default: return limit_behind(number);
  }
}

error naming_limit(errc code, const std::string& text, const std::string& limit) {
  return limit.empty() ? error{code, text} : error{code, text + "; " + limit, errc::limit_reached};
}

// While there is memory for it.
[[gnu::constructor(101)]] void prepare_out_of_memory() {
  std::ignore = out_of_memory();
}

} // namespace

failure fail(errc code, std::string message) {
  return failure{error{code, std::move(message)}};
}

failure fail_system(errc code, std::string_view what, int number) {
  return failure{naming_limit(code,
                              std::string{what} + ": " + std::generic_category().message(number),
                              limit_behind(number))};
}

error because(errc code, const error& cause) {
  return {code, error{code}.message() + ": " + cause.message(), cause.code()};
}

error current_exception_error(errc code, std::string_view context) {
  auto text = std::string{"an exception of unknown type"};
  auto limit = std::string{};
  try {
    throw;
  } catch (const std::bad_alloc&) {
    text = "out of memory";
    limit = memory_limits;
  } catch (const std::system_error& thrown) {
    text = thrown.what();
    limit = limit_behind_exception(thrown.code().value());
  } catch (const std::exception& thrown) {
    text = thrown.what();
  } catch (...) { // Nothing more is known.
  }
  return naming_limit(code, context.empty() ? text : std::string{context} + ": " + text, limit);
}

error out_of_memory() noexcept {
  // Never destroyed, since threads may run on during exit().
  static const auto* const made = // NOLINTNEXTLINE(*-exception-at-new): made before main().
      new error{naming_limit(errc::system_error, "out of memory", std::string{memory_limits})};
  return *made;
}

} // namespace weft::detail
