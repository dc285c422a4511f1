#pragma once

#include <algorithm>
#include <optional>

#include "support/node.hpp"

namespace weft::test {

inline constexpr auto untouched = std::byte{0xa5};

[[nodiscard]] inline bool is_untouched(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte each) { return each == untouched; });
}

/// An operation under way, whose result the test can wait for.
template <class T>
class started {
public:
  started(const pending<T>& operation, place where = place::current()) {
    eventually(
        [&] {
          const auto accepted = operation.then([held = ending_](result<T> ended) {
            held.with([&](auto& slot) { slot.emplace(std::move(ended)); });
          });
          if (code_of(accepted) != errc::would_block) {
            must(accepted, where);
          }
          return accepted.has_value();
        },
        where);
  }

  [[nodiscard]] bool ready() const { return ending_.get().has_value(); }

  [[nodiscard]] result<T> wait(place where = place::current()) const {
    return ending_.until([](const auto& held) { return held.has_value(); }, where).value();
  }

  [[nodiscard]] errc code(place where = place::current()) const { return code_of(wait(where)); }

private:
  watched<std::optional<result<T>>> ending_;
};

/// A pair whose server has a region that peers may do anything with.
struct region_pair : connected_pair {
  explicit region_pair(const runtime_options& options = test_options()) : connected_pair{options} {
    std::ranges::fill(*memory, untouched);
  }

  [[nodiscard]] std::span<std::byte> at(std::size_t offset, std::size_t size) const {
    return std::span{*memory}.subspan(offset, size);
  }

  /// When this returns, the server's runtime has all that the client has sent, delivered or not.
  void await_arrival() const { std::ignore = to_client.deliver(message_id{99}, {}).wait(); }

  std::shared_ptr<byte_vector> memory = std::make_shared<byte_vector>(mib);
  region whole = must(server->register_region(*memory, {.access = rights::all, .owner = memory}));
  region_descriptor remote = whole.descriptor();
};

/// A client that moves only when the test turns it, so that a transfer can be left half done.
struct stalled_client : region_pair {
  explicit stalled_client(rights access = rights::local)
      : big{must(server->allocate_region(local.size(), {access}))} {
    turn_until(
        [&] { return slow.history() == "connected" && server.count(event_kind::connected) == 2; });
    to_slow = server.await(event_kind::connected, 2).endpoint;
    granted.emplace(must(big.grant(to_slow, 0, big.bytes().size(), rights::all)));
  }

  static runtime_options turned() {
    auto options = test_options();
    options.threads = threading::host_turned;
    return options;
  }

  void turn_until(const std::function<bool()>& done) const {
    eventually([&] { return slow->shard().poll(), done(); });
  }

  template <class T>
  [[nodiscard]] errc turn_for(const started<T>& operation) const {
    turn_until([&] { return operation.ready(); });
    return operation.code();
  }

  /// Whether the link is the first, unless a card was at work, which only dropping the link stops.
  [[nodiscard]] bool kept_its_link() const {
    return transport_under_test() == transport::verbs || slow.history() == "connected";
  }

  byte_vector local = pattern({}, 32 * mib);
  region big;
  node slow{turned()};
  endpoint peer = must(slow->connect(server_address));
  endpoint to_slow;
  std::optional<grant> granted;
};

} // namespace weft::test
