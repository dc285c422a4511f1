#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/pattern.hpp"
#include "support/results.hpp"
#include "support/waiting.hpp"

namespace weft::test {

/// Every node checks messages with this id against their labels.
inline constexpr auto checked_id = message_id{1};
/// Left for a test's own handler.
inline constexpr auto spare_id = message_id{2};

inline constexpr std::size_t smallest_window = 128 * kib;

/// A runtime that remembers its events, and with them a handle to each of its endpoints.
class node {
public:
  node() : node{test_options()} {}
  explicit node(const runtime_options& options) : node{must(runtime::start(options))} {}
  explicit node(runtime started);
  node(const node&) = delete;
  node& operator=(const node&) = delete;
  ~node();

  const runtime* operator->() const { return runtime_.get(); }
  const runtime& operator*() const { return *runtime_; }

  /// Destroys the runtime. What it recorded stays.
  void stop() { runtime_.reset(); }

  /// Gives the address to dial.
  [[nodiscard]] std::string listen(const std::string& where = "127.0.0.1:0") const;

  /// Waits for the link, which has to be of the transport under test.
  [[nodiscard]] endpoint connect(const std::string& to, const connect_options& options = {},
                                 place where = place::current()) const;

  /// Waits for the `nth` event of a kind, counting from 1, on one endpoint or else on any.
  endpoint_event await(event_kind kind, std::size_t nth = 1, // NOLINT(modernize-use-nodiscard)
                       const endpoint& on = {}, place where = place::current()) const;

  [[nodiscard]] std::size_t count(event_kind kind, const endpoint& on = {}) const;
  [[nodiscard]] std::vector<endpoint_event> events() const { return events_.get(); }

  /// Drops the events so far, and the handles in them.
  void forget() const { events_.set({}); }
  /// The kinds of all events so far, such as "connected degraded resumed".
  [[nodiscard]] std::string history() const;

  /// Waits for that many checked messages, and ends the test if one was damaged or out of turn.
  tally await_messages(std::size_t count, // NOLINT(modernize-use-nodiscard)
                       place where = place::current()) const;
  [[nodiscard]] const watched<tally>& received() const { return received_; }

  /// The sum of the series with that name and at least those labels.
  [[nodiscard]] std::uint64_t metric(const std::string& name,
                                     const std::map<std::string, std::string>& labels = {}) const;

  [[nodiscard]] std::uint64_t actor_restarts() const;
  [[nodiscard]] std::size_t endpoint_actors() const;

  /// Runs `task` on a shard that has its own thread, and waits for it.
  void on_shard(std::function<void()> task, std::size_t index = 0,
                place where = place::current()) const;

private:
  watched<std::vector<endpoint_event>> events_;
  watched<tally> received_;
  std::unique_ptr<runtime> runtime_;
};

/// A client connected to a server over the transport under test.
struct connected_pair {
  explicit connected_pair(const runtime_options& options = test_options(),
                          const connect_options& dialling = {});

  node server;
  node client;
  std::string server_address;
  endpoint to_server;
  endpoint to_client;
};

/// test_options() with the smallest window, which fills soonest.
[[nodiscard]] runtime_options narrow_options();

/// An address on loopback at which nobody listens yet.
[[nodiscard]] inline std::string vacant_address() {
  return node{}.listen();
}

/// Waits for a link, and ends the test unless it is of the transport under test.
void await_link(const endpoint& peer, place where = place::current());

/// Repeats `attempt` for as long as it says `would_block`, waiting for room in between.
void retry(const endpoint& peer, const std::function<result<>()>& attempt,
           place where = place::current());

/// Sends, waits for the completion and gives its error, which is empty for a success.
[[nodiscard]] error deliver(const endpoint& peer, message_id id, std::span<const std::byte> bytes,
                            place where = place::current());

/// Waits until all earlier operations have completed.
void flush(const endpoint& peer, place where = place::current());

/// Pauses delivery on one of `owner`'s endpoints, and waits until its shard has taken note.
void pause(const node& owner, const endpoint& peer);

/// Sends checked messages to a peer that does not consume, until `would_block` lasts. Gives the
/// number that were accepted.
[[nodiscard]] std::uint32_t fill_window(const endpoint& peer, label first, std::size_t size,
                                        place where = place::current());

struct stream_plan {
  label first{};
  std::size_t count = 0;
  std::vector<std::size_t> sizes{sizeof(label)}; ///< Used in turn.
};

/// Sends checked messages from the endpoint's shard as fast as credit allows. Completes with the
/// first refusal, or else with a flush behind the last message.
[[nodiscard]] outcome start_stream(const endpoint& peer, stream_plan plan);

} // namespace weft::test
