#include "transport/tcp/resolver.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <string>

#include "base/failure.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_threads = 4;

result<std::vector<socket_address>> look_up(const address& where, int flags) {
  auto hints = addrinfo{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int status =
      ::getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &hints, &first);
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

  void work() {
    auto lock = std::unique_lock{mutex};
    while (!jobs.empty()) {
      auto next = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      const auto found = resolve_name(next.where);
      for (const auto& done : std::exchange(next.waiters, {})) {
        done(found);
      }
      lock.lock();
    }
    --threads;
  }

  std::mutex mutex;
  std::deque<job> jobs;
  std::size_t threads = 0;
};

resolver::resolver() : queue_{std::make_shared<queue>()} {}

resolver::~resolver() {
  const auto lock = std::scoped_lock{queue_->mutex};
  queue_->jobs.clear();
}

void resolver::resolve(const address& where, std::function<void(resolution)> done) {
  if (socket_address::of(where)) {
    done(std::vector{where});
    return;
  }
  const auto lock = std::scoped_lock{queue_->mutex};
  // Many endpoints redial one peer together, and one look-up serves them all.
  auto job = std::ranges::find(queue_->jobs, where, &queue::job::where);
  if (job == queue_->jobs.end()) {
    job = queue_->jobs.insert(job, {where, {}});
  }
  job->waiters.push_back(std::move(done));
  if (queue_->threads < max_threads) {
    start_thread("weft-resolver", [shared = queue_] { shared->work(); }).detach();
    ++queue_->threads;
  }
}

} // namespace weft::detail
