#include "transport/tcp/resolver.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <system_error>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

// A look-up that gets no answer holds its thread for 10 s or more.
constexpr std::size_t max_threads_for_new_names = 256;
constexpr std::size_t max_threads_for_stalled_names = 32;

result<std::vector<socket_address>> look_up(const address& where, int flags) {
  auto hints = addrinfo{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  errno = 0; // Without a descriptor for its files, glibc says that the name is not known.
  const int status =
      ::getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &hints, &first);
  if (status == EAI_SYSTEM || status == EAI_MEMORY ||
      (status != 0 && (errno == EMFILE || errno == ENFILE))) {
    return fail_system(errc::unreachable, "cannot resolve '" + where.host + "'",
                       status == EAI_MEMORY ? ENOMEM : errno);
  }
  if (status != 0) {
    return fail(errc::unreachable,
                "cannot resolve '" + where.host + "': " + ::gai_strerror(status));
  }
  const auto owner = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>{first, ::freeaddrinfo};
  auto found = std::vector<socket_address>{};
  for (const auto* entry = first; entry != nullptr; entry = entry->ai_next) {
    auto& copy = found.emplace_back();
    copy.size = entry->ai_addrlen;
    std::memcpy(&copy.storage, entry->ai_addr, copy.size);
  }
  return found;
}

} // namespace

result<socket_address> socket_address::of(const address& numeric) {
  return look_up(numeric, AI_NUMERICHOST).map([](const auto& found) { return found.front(); });
}

address socket_address::numeric() const {
  auto host = std::array<char, NI_MAXHOST>{};
  auto port = std::array<char, NI_MAXSERV>{};
  if (::getnameinfo(reinterpret_cast<const sockaddr*>(&storage), size, host.data(), host.size(),
                    port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  constexpr std::string_view mapped = "::ffff:";
  auto text = std::string_view{host.data()};
  if (text.starts_with(mapped) && text.find('.') != std::string_view::npos) {
    text.remove_prefix(mapped.size());
  }
  return {std::string{text}, static_cast<std::uint16_t>(std::stoul(port.data()))};
}

resolution resolve_name(const address& where) {
  return look_up(where, 0).map([](const std::vector<socket_address>& found) {
    auto addresses = std::vector<address>{};
    for (const auto& entry : found) {
      if (auto numeric = entry.numeric(); std::ranges::count(addresses, numeric) == 0) {
        addresses.push_back(std::move(numeric));
      }
    }
    return addresses;
  });
}

struct resolver::queue {
  struct job {
    address where;
    std::vector<std::function<void(resolution)>> waiters;
  };

  struct lane {
    std::size_t max_threads;
    std::size_t threads = 0;
    std::deque<std::string> waiting{}; ///< Keys of `jobs`.
  };

  void work(lane& own) {
    const auto whole = critical_section{};
    auto lock = std::unique_lock{mutex};
    while (!own.waiting.empty() && !jobs.empty()) {
      const auto next = jobs.find(own.waiting.front());
      const auto [name, where] = std::pair{next->first, next->second.where};
      own.waiting.pop_front();
      lock.unlock();
      const auto found = resolve_name(where);
      lock.lock();
      auto ended = jobs.extract(name);
      lock.unlock();
      for (const auto& done :
           ended ? std::move(ended.mapped().waiters) : decltype(job::waiters){}) {
        done(found);
      }
      lock.lock();
    }
    --own.threads;
  }

  std::mutex mutex;
  /// Waiting or under way. Many endpoints redial one peer together, and one look-up serves them
  /// all.
  std::map<std::string, job> jobs;
  lane new_names{max_threads_for_new_names};
  lane stalled_names{max_threads_for_stalled_names};
};

resolver::resolver() : queue_{std::make_shared<queue>()} {}

resolver::~resolver() {
  const auto lock = std::scoped_lock{queue_->mutex};
  queue_->jobs.clear();
}

void resolver::resolve(const address& where, bool stalled_before,
                       std::function<void(resolution)> done) {
  if (socket_address::of(where)) {
    done(std::vector{where});
    return;
  }
  const auto name = to_string(where);
  auto lock = std::unique_lock{queue_->mutex};
  if (!queue_->jobs.contains(name)) {
    auto& lane = stalled_before ? queue_->stalled_names : queue_->new_names;
    try {
      if (lane.threads < lane.max_threads) { // Those that it has may all be stalled.
        start_thread("weft-resolver", [shared = queue_, &lane] { shared->work(lane); }).detach();
        ++lane.threads;
      }
    } catch (const std::system_error&) {
      lock.unlock();
      done(failure{
          current_exception_error(errc::unreachable, "cannot resolve '" + where.host + "'")});
      return;
    }
    lane.waiting.push_back(name);
  }
  queue_->jobs.try_emplace(name, queue::job{where, {}})
      .first->second.waiters.push_back(std::move(done));
}

} // namespace weft::detail
