#pragma once

#include <deque>
#include <vector>

#include "operations/rig.hpp"

namespace weft::test {

/// A pair whose server has no room for a large unexpected message, unless it is given a budget.
/// Message `n` has the tag `n` and the label {0, n}.
struct tagging_pair : connected_pair {
  static constexpr std::size_t small = 100;
  static constexpr std::size_t large = 72 * kib;
  static constexpr auto any_tag = tag_pattern{0, ~std::uint64_t{0}};

  explicit tagging_pair(std::size_t budget = 64 * kib, runtime_options options = test_options())
      : connected_pair{(options.receive_budget_bytes = budget, options)} {
    server->on_message(spare_id, [](message /*marker*/) {});
  }

  /// The runtimes go first, since operations may still have the buffers.
  ~tagging_pair() {
    to_server.close(duration{0});
    client.stop();
    server.stop();
  }

  /// Starts the next message.
  started<void> send(std::size_t size, // NOLINT(modernize-use-nodiscard): `sends` has it too.
                     const operation_options& options = {}) {
    const auto tag = static_cast<std::uint32_t>(sends.size());
    const auto& bytes = buffers.emplace_back(pattern({0, tag}, size));
    return sends.emplace_back(to_server.send_tagged(tag, bytes, options));
  }

  /// Sends an ordinary message behind the others and waits for its handler, so the server has
  /// matched them all and the client has heard what became of them.
  void overtake(place where = place::current()) const {
    must(started{to_server.deliver(spare_id, {}), where}.wait(where), where);
  }

  /// Whether a receive for `tag` gets that message, whole.
  [[nodiscard]] bool receives(std::uint32_t tag, place where = place::current()) {
    auto& bytes = buffers.emplace_back(large);
    const auto got = must(started{server->receive_tagged({tag}, bytes), where}.wait(where), where);
    return got.tag == tag && got.size > 0 && matches(std::span{bytes}.first(got.size), {0, tag});
  }

  [[nodiscard]] std::size_t sends_ended() const {
    return static_cast<std::size_t>(std::ranges::count_if(sends, &started<void>::ready));
  }

  [[nodiscard]] std::size_t sends_ending_with(errc code) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(sends, [=](const auto& each) { return each.code() == code; }));
  }

  std::deque<byte_vector> buffers;
  std::vector<started<void>> sends;
};

/// The same with room for any message of these tests.
struct roomy_tagging_pair : tagging_pair {
  roomy_tagging_pair() : tagging_pair{16 * mib} {}
};

} // namespace weft::test
