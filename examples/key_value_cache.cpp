// A key-value cache, written with coroutines.
//
// A lookup is a call. Its reply is a grant: that client's right to read the one block that holds
// the value. The client then fetches the value with a get, which runs none of the server's
// handlers. Before the server reuses a block it revokes the block's grants, so a slow client gets
// an error and never another value's bytes.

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

#include <weft/weft.hpp>

namespace {

constexpr weft::message_id store_id{1};  // Takes "key=value".
constexpr weft::message_id lookup_id{2}; // Takes a key, and gives a packed descriptor.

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
    memory_ = must(node.allocate_region(4096));
    node.on_call(store_id, [this](weft::request call) { weft::spawn(store(std::move(call))); });
    node.on_call(lookup_id, [this](weft::request call) { lookup(call); });
    return must(node.listen("127.0.0.1:0"));
  }

private:
  struct entry {
    weft::region_slice block;
    std::map<std::uint64_t, weft::grant> readers{}; ///< By session.
  };

  /// If this throws, the request is dropped, and that fails the client's call.
  weft::task<> store(weft::request call) {
    const auto text = text_of(call.bytes());
    const auto key = text.substr(0, text.find('='));
    const auto value = call.bytes().subspan(std::min(key.size() + 1, text.size()));

    // A loop, since another store may put the key back while this one waits.
    while (const auto old = entries_.extract(key)) {
      for (const auto& [session, grant] : old.mapped().readers) {
        must(co_await grant.revoke());
      }
    } // Only here is the old block free.

    if (const auto block = memory_->allocate(value.size())) {
      std::ranges::copy(value, block->bytes().begin());
      entries_.emplace(key, entry{*block});
      call.reply({});
    } else {
      call.fail(block.error());
    }
  }

  void lookup(weft::request& call) {
    const auto found = entries_.find(text_of(call.bytes()));
    if (found == entries_.end()) {
      call.fail({weft::errc::invalid_argument, "no such key"});
      return;
    }
    auto& [block, readers] = found->second;
    const auto session = call.endpoint().info().session_id;
    if (!readers.contains(session)) {
      readers.emplace(session,
                      must(memory_->grant(call.endpoint(), block.offset(), block.bytes().size(),
                                          weft::rights::remote_read)));
    }
    call.reply(readers.at(session).descriptor().pack());
  }

  std::optional<weft::region> memory_;
  std::map<std::string, entry> entries_;
};

// Named, since GCC 12 destroys the members of a braced temporary in a co_await twice.
const auto in_time = weft::operation_options{.timeout = std::chrono::seconds{30}};

weft::task<> store(weft::endpoint cache, std::string assignment) {
  must(co_await cache.call(store_id, bytes_of(assignment), in_time));
}

weft::task<weft::region_descriptor> lookup(weft::endpoint cache, std::string key) {
  const auto reply = must(co_await cache.call(lookup_id, bytes_of(key), in_time));
  co_return must(weft::region_descriptor::unpack(reply.bytes()));
}

weft::task<weft::result<std::string>> fetch(weft::endpoint cache, weft::region_descriptor block) {
  auto value = std::string(block.length, '\0');
  const auto got = co_await cache.get(std::as_writable_bytes(std::span{value}), block, 0, in_time);
  co_return got.map([&] { return std::move(value); });
}

weft::task<bool> use_cache(weft::endpoint cache) {
  co_await store(cache, "colour=red");
  const auto first_block = co_await lookup(cache, "colour");
  const auto first = must(co_await fetch(cache, first_block));

  co_await store(cache, "colour=blue");
  const auto stale = co_await fetch(cache, first_block);
  const auto second_block = co_await lookup(cache, "colour");
  const auto second = must(co_await fetch(cache, second_block));

  std::cout << "first " << first << ", then " << second
            << "; through the old grant: " << (stale ? *stale : stale.error().message()) << '\n';
  co_return first == "red" && second == "blue" && !stale &&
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
