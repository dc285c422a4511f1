// A paged key-value cache, as a model server keeps one, written with coroutines.
//
// A value lies in pages of one region, wherever those were free. A lookup is a call, and its reply
// is a lease: a grant over the value's pages that expires by itself. The client pulls the pages
// into pages of its own with one transfer, which has a deadline and runs none of the server's
// handlers. The transfer's notification gives the lease back early.
//
// Before the server reuses pages it revokes their leases, so a slow client gets an error and never
// another value's bytes.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;

constexpr weft::message_id store_id{1};   // A call with "key=value".
constexpr weft::message_id lookup_id{2};  // A call with a key. It gives a packed descriptor.
constexpr weft::message_id release_id{3}; // A message with a key.

constexpr std::size_t page_bytes = 16 << 10;
constexpr std::size_t cache_pages = 64;
constexpr auto lease_time = 30s;

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span{text});
}

template <class T>
T must(weft::result<T> outcome) {
  if (!outcome) {
    throw std::runtime_error{outcome.error().message()};
  }
  if constexpr (!std::is_void_v<T>) {
    return *std::move(outcome);
  }
}

/// Its runtime has one shard, where all handlers and coroutines run, so it needs no lock.
class cache_server {
public:
  [[nodiscard]] weft::address serve(const weft::domain& node) {
    memory_ = must(node.allocate_region(cache_pages * page_bytes));
    node.on_call(store_id, [this](weft::request call) { weft::spawn(store(std::move(call))); });
    node.on_call(lookup_id, [this](weft::request call) { lookup(call); });
    node.on_message(release_id, [this](weft::message told) { release(told); });
    return must(node.listen("127.0.0.1:0"));
  }

private:
  struct entry {
    std::vector<weft::region_slice> pages{};
    std::map<std::uint64_t, weft::grant> leases{}; ///< By session.
  };

  /// If this throws, the request is dropped, and that fails the client's call.
  weft::task<> store(weft::request call) {
    const auto text = text_of(call.bytes());
    const auto key = text.substr(0, text.find('='));
    auto value = call.bytes().subspan(std::min(key.size() + 1, text.size()));

    // A loop, since another store may put the key back while this one waits.
    while (const auto old = entries_.extract(key)) {
      for (const auto& [session, lease] : old.mapped().leases) {
        must(co_await lease.revoke());
      }
    } // Only here are the old pages free.

    auto stored = entry{};
    while (!value.empty()) {
      const auto page = memory_->allocate(std::min(page_bytes, value.size()));
      if (!page) {
        co_return call.fail(page.error());
      }
      std::ranges::copy(value.first(page->bytes().size()), page->bytes().begin());
      value = value.subspan(page->bytes().size());
      stored.pages.push_back(*page);
    }
    entries_.emplace(key, std::move(stored));
    call.reply({});
  }

  void lookup(weft::request& call) {
    const auto found = entries_.find(text_of(call.bytes()));
    if (found == entries_.end()) {
      return call.fail({weft::errc::invalid_argument, "no such key"});
    }
    auto ranges = std::vector<weft::region_range>{};
    for (const auto& page : found->second.pages) {
      ranges.push_back({page.offset(), page.bytes().size()});
    }
    const auto lease = must(memory_->grant(call.endpoint(), ranges, weft::rights::remote_read,
                                           {.expires_after = lease_time}));
    end_lease(found->second, call.endpoint());
    found->second.leases.emplace(call.endpoint().info().session_id, lease);
    call.reply(lease.descriptor().pack());
  }

  void release(weft::message told) {
    if (const auto found = entries_.find(text_of(told.bytes())); found != entries_.end()) {
      end_lease(found->second, told.endpoint());
    }
  }

  /// The revocation keeps the pages until it is over, whatever becomes of the entry meanwhile.
  static void end_lease(entry& value, const weft::endpoint& holder) {
    if (const auto ended = value.leases.extract(holder.info().session_id)) {
      must(ended.mapped().revoke().then([pages = value.pages](const weft::result<>& /*done*/) {}));
    }
  }

  std::optional<weft::region> memory_;
  std::map<std::string, entry> entries_;
};

// Named, since GCC 12 destroys the members of a braced temporary in a co_await twice.
const auto in_time = weft::operation_options{.timeout = 20s};

weft::task<> store(weft::endpoint cache, std::string key, std::string value) {
  const auto assignment = key + '=' + value;
  must(co_await cache.call(store_id, bytes_of(assignment), in_time));
}

weft::task<weft::region_descriptor> lookup(weft::endpoint cache, std::string key) {
  const auto reply = must(co_await cache.call(lookup_id, bytes_of(key), in_time));
  co_return must(weft::region_descriptor::unpack(reply.bytes()));
}

/// A lease shows the value's pages end to end, wherever the server has them.
weft::task<weft::result<std::string>> fetch(weft::endpoint cache, std::string key,
                                            weft::region_descriptor lease) {
  auto pages = std::vector<std::vector<std::byte>>{};
  auto parts = std::vector<weft::get_part>{};
  for (std::size_t offset = 0; offset < lease.length; offset += page_bytes) {
    parts.push_back(
        {pages.emplace_back(std::min(page_bytes, lease.length - offset)), lease, offset});
  }
  const auto all_pages = must(weft::transfer::get(parts));
  const auto pulled = co_await cache.run_and_notify(all_pages, release_id, bytes_of(key), in_time);
  co_return pulled.map([&] {
    auto value = std::string{};
    for (const auto& page : pages) {
      value += text_of(page);
    }
    return value;
  });
}

weft::task<bool> use_cache(weft::endpoint cache) {
  const auto first = std::string(3 * page_bytes, 'a');
  const auto second = std::string(7 * page_bytes + 100, 'b');
  co_await store(cache, "prompt", first);
  co_await store(cache, "other", "so that the next value's pages are not in one row");
  const auto first_lease = co_await lookup(cache, "prompt");
  const auto got_first = must(co_await fetch(cache, "prompt", first_lease));

  const auto slow_lease = co_await lookup(cache, "prompt");
  co_await store(cache, "prompt", second);
  const auto stale = co_await fetch(cache, "prompt", slow_lease);
  const auto second_lease = co_await lookup(cache, "prompt");
  const auto got_second = must(co_await fetch(cache, "prompt", second_lease));

  std::cout << "pulled " << got_first.size() << " and " << got_second.size()
            << " bytes; through a revoked lease: "
            << (stale ? "its old pages" : stale.error().message()) << '\n';
  co_return got_first == first&& got_second == second && !stale &&
      stale.error().code() == weft::errc::invalid_key;
}

} // namespace

int main() try {
  auto server = cache_server{}; // Before its runtime, which runs handlers until it is destroyed.
  const auto server_node = must(weft::runtime::start());
  const auto where = server.serve(server_node);

  const auto client_node = must(weft::runtime::start());
  const auto cache = must(client_node.connect(to_string(where)));
  return weft::spawn(use_cache(cache)).get() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
