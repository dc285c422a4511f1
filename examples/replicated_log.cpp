// A log with one leader and two followers, any of which may restart.
//
// A session outlives links and not processes, so what survives a restart is what the nodes have
// written down. A follower opens a stream to the leader and says how long its log is; the leader
// streams the rest, and the follower reports each new length. An append is answered once a follower
// has the entry too. Each entry has its writer's serial number, so an append may be repeated
// safely, and the writer's pool does that when the leader restarts.
//
// A restart here is a runtime that is destroyed and made anew, from its file alone.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <weft/services.hpp>

namespace {

using namespace std::chrono_literals;
using path = std::filesystem::path;

struct entry {
  std::uint64_t serial = 0; ///< Counts from 0. With several writers it would name the writer too.
  std::uint64_t value = 0;

  friend bool operator==(const entry&, const entry&) = default;
};

/// Gives the entry's place in the log.
constexpr auto append = weft::method<entry, std::uint64_t>{1, "log.append", weft::idempotent};
/// The follower writes the length of its log, and reads the entries that follow.
constexpr auto follow = weft::stream_method<std::uint64_t, entry>{2, "log.follow"};

/// The entries, in memory and in a file. A real one would also call fsync.
class log_file {
public:
  explicit log_file(const path& name) : file_{name, std::ios::app | std::ios::binary} {
    auto stored = std::ifstream{name, std::ios::binary};
    for (auto next = entry{}; stored.read(reinterpret_cast<char*>(&next), sizeof next);) {
      entries.push_back(next);
    }
    std::filesystem::resize_file(name, entries.size() * sizeof(entry)); // Drops a torn entry.
  }

  void add(const entry& added) {
    file_.write(reinterpret_cast<const char*>(&added), sizeof added).flush();
    entries.push_back(added);
  }

  std::vector<entry> entries;

private:
  std::ofstream file_;
};

/// Its runtime has one shard, where all handlers and coroutines run, so it needs no lock.
class leader {
public:
  leader(const path& file, const std::string& where) : log_{file} {
    weft::serve(node_, append, [this](entry added, weft::replier<std::uint64_t> reply) {
      take(added, std::move(reply));
    });
    weft::serve(node_, follow, [this](const auto& stream) { return lead(stream); });
    address = to_string(node_.listen(where).value());
  }

  std::string address;

private:
  struct replica {
    decltype(follow)::server stream;
    std::uint64_t sent = 0;
    bool is_being_fed = false;
  };

  void take(const entry& added, weft::replier<std::uint64_t> reply) {
    if (added.serial > log_.entries.size()) {
      return reply.fail({weft::errc::invalid_argument, "an earlier entry is missing"});
    }
    if (added.serial == log_.entries.size()) { // Otherwise it is a repeat.
      log_.add(added);
    }
    unanswered_.emplace(added.serial, std::move(reply));
    answer_up_to(replicated_);
    for (const auto& each : replicas_) {
      weft::spawn(feed(each));
    }
  }

  void answer_up_to(std::uint64_t length) {
    replicated_ = std::max(replicated_, length);
    while (!unanswered_.empty() && unanswered_.begin()->first < replicated_) {
      auto oldest = unanswered_.extract(unanswered_.begin());
      oldest.mapped()(oldest.key());
    }
  }

  /// A slow follower holds up its own stream, and nothing else.
  weft::task<> feed(std::shared_ptr<replica> behind) {
    if (std::exchange(behind->is_being_fed, true)) {
      co_return;
    }
    for (auto is_open = true; is_open && behind->sent < log_.entries.size();) {
      const auto next = log_.entries[behind->sent++];
      is_open = (co_await behind->stream.write(next)).has_value();
    }
    behind->is_being_fed = false;
  }

  weft::task<> lead(decltype(follow)::server stream) {
    auto length = co_await stream.read();
    const auto own = std::make_shared<replica>(replica{stream, length.value().value()});
    replicas_.push_back(own);
    weft::spawn(feed(own));
    for (; length && *length; length = co_await stream.read()) {
      answer_up_to(**length);
    }
    std::erase(replicas_, own);
  }

  log_file log_;
  std::uint64_t replicated_ = 0;
  std::multimap<std::uint64_t, weft::replier<std::uint64_t>> unanswered_;
  std::vector<std::shared_ptr<replica>> replicas_;
  /// Last, so that its handlers stop first. It does not wait for its streams, as in a crash.
  weft::runtime node_ = weft::runtime::start({.name = "leader", .close_timeout = 0s}).value();
};

class follower {
public:
  follower(const path& file, const std::string& leader_address) : log_{file} {
    weft::spawn(keep_following(weft::pool::open(node_, {leader_address}).value()));
  }

private:
  /// The pool waits for the leader to be back, and fails once this runtime is gone.
  weft::task<> keep_following(weft::pool leaders) {
    while (co_await weft::sleep_for(node_, 10ms)) {
      const auto opened = (co_await leaders.pick()).and_then([](const weft::endpoint& peer) {
        return weft::open_stream(peer, follow);
      });
      if (!opened) {
        continue;
      }
      while (co_await opened->write(log_.entries.size())) {
        const auto next = co_await opened->read();
        if (!next || !*next) {
          break;
        }
        log_.add(**next);
      }
    }
  }

  log_file log_;
  weft::runtime node_ = weft::runtime::start({.close_timeout = 0s}).value();
};

weft::task<> write_entries(weft::pool leaders, std::vector<entry> entries) {
  for (const auto& each : entries) {
    (co_await weft::call(leaders, append, each)).value();
  }
}

bool run_in(const path& folder) {
  auto head = std::make_optional<leader>(folder / "leader", "127.0.0.1:0");
  const auto address = head->address;
  auto followers = std::array<std::optional<follower>, 2>{};
  const auto restart_follower = [&](std::size_t index) {
    followers.at(index).emplace(folder / std::to_string(index), address);
  };
  restart_follower(0);
  restart_follower(1);

  const auto client = weft::runtime::start({.name = "writer"}).value();
  const auto leaders = weft::pool::open(client, {address}).value();
  auto written = std::vector<entry>{};
  for (std::size_t round = 0; round < 9; ++round) {
    auto batch = std::vector<entry>{};
    while (batch.size() < 200) {
      batch.push_back(written.emplace_back(entry{written.size(), round}));
    }
    auto writing = weft::spawn(write_entries(leaders, batch));
    writing.wait_for(2ms);
    round % 3 == 2 ? void(head.emplace(folder / "leader", address)) : restart_follower(round % 3);
    writing.get();
  }

  const auto has_all = [&](const char* name) {
    for (auto tries = 0; tries < 3000 && file_size(folder / name) < written.size() * sizeof(entry);
         ++tries) {
      std::ignore = weft::sleep_for(client, 10ms).wait();
    }
    return log_file{folder / name}.entries == written;
  };
  return has_all("leader") && has_all("0") && has_all("1");
}

} // namespace

int main() try {
  const auto folder =
      std::filesystem::temp_directory_path() / ("weft-log-" + std::to_string(::getpid()));
  std::filesystem::create_directory(folder);
  const bool agree = run_in(folder);
  std::filesystem::remove_all(folder);
  std::cout << (agree ? "after 9 restarts, all three logs have each entry once\n"
                      : "the logs differ\n");
  return agree ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
