#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/object_pool.hpp"
#include "base/scattered.hpp"
#include "runtime/matching/posted_table.hpp"
#include "runtime/matching/receive_completions.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

struct node_context;

/// A receive as its caller describes it. `done` and `report` are moved from if it is accepted.
struct receive_request {
  match_pattern pattern{};
  scattered<mutable_bytes> buffer{};
  callback<receipt>* done = nullptr; ///< May be null.
  report_ticket* report = nullptr;
  const std::shared_ptr<void>* owner = nullptr;
  const operation_options* options = nullptr;
  bool wakes_caller = false;
};

/// Matches a domain's receives with its messages. A source is one session of an endpoint.
///
/// Each shard has a partition, with the receives and the unexpected messages of its own endpoints
/// under a lock of its own. Receives from any source are in one more table, which a message looks
/// at only while there are some. Posting one takes every partition's lock, as do rare things such
/// as a cancellation. Locks are taken in the order of the shards, and nothing that may run the
/// host's code, or send a message with data, happens under one. Any thread.
class matcher : public std::enable_shared_from_this<matcher> {
public:
  using location = unexpected_message::location;

  [[nodiscard]] static std::shared_ptr<matcher> make(const node_context& node);
  explicit matcher(const node_context& node);

  // For the host. `source` is null for any.

  [[nodiscard]] result<> add_receive(const receive_request& wanted, endpoint_state* source);
  [[nodiscard]] std::optional<receipt> probe(match_pattern pattern, endpoint_state* source);

  /// See domain::cancel_receive.
  [[nodiscard]] bool cancel_unmatched(std::uint64_t context);

  /// Takes the message that probe() would give out of matching. Null if there is none. It is the
  /// caller's until receive_claimed() has succeeded, or discard().
  [[nodiscard]] unexpected_message* claim(match_pattern pattern, endpoint_state* source,
                                          receipt& seen);
  [[nodiscard]] result<> receive_claimed(const receive_request& wanted,
                                         unexpected_message& claimed);
  void discard(unexpected_message& claimed);

  // For the shard of a message's source.

  struct match_result {
    posted_receive* receive = nullptr; ///< Call complete() or fetch_into() next.
    bool is_discarded = false;
  };

  /// Finds the oldest receive for the message whose turn it is. Without one, a put's endpoint is
  /// woken when one is posted; for any other message, call keep().
  [[nodiscard]] match_result match(const message_label& label, bool is_large);

  /// Copies `bytes` as far as they fit, and ends the receive. Gives `none` or `truncated`.
  errc complete(posted_receive& receive, const message_label& label, const_bytes bytes,
                receive_completions::timing when = receive_completions::timing::now_if_possible);

  /// For a large message that fits. Unless complete_fetch() is called, the receive is posted again
  /// when the target buffer goes.
  [[nodiscard]] target_buffer fetch_into(posted_receive& receive, const message_label& label);
  message_label complete_fetch(target_buffer& landed);

  /// Keeps a message for a later receive, or gives it to one that has been posted since match(). A
  /// message that is `in_lane` is asked about again when its endpoint is woken. False if too many
  /// are `at_sender`, and it is `in_lane` instead.
  bool keep(const message_label& label, location where, stored_payload payload = {});

  /// The messages from `first` to `last` that are not `here` will never be. With `spare_claimed`,
  /// they are only to start over, so those that the host has claimed or discarded stay as they are.
  void retract(endpoint_state& source, std::uint64_t session, message_number first,
               message_number last, bool spare_claimed = false);

  /// Fails the receives that wait for one session, which has ended.
  void end_source(endpoint_state& source, std::uint64_t session, const error& why);

  /// If `merge` says true, the receives of `source` become those of `survivor`. None is posted
  /// meanwhile.
  [[nodiscard]] bool merge_sources(endpoint_state& source, endpoint_state& survivor,
                                   const std::function<bool()>& merge);

  /// Fails every receive, drops every message, and refuses more.
  void close();

private:
  class fetch_guard;

  static constexpr std::size_t max_spare_records = 2048;

  struct alignas(128) partition {
    biased_mutex mutex;
    posted_table<posted_receive> posted;
    unexpected_table<unexpected_message> unexpected;
    std::uint64_t receives_added = 0;
    std::size_t receive_quota =
        0; ///< Its share of max_receives, so that it need not count others'.

    /// The messages whose bytes are not here, by session and number.
    std::map<std::pair<std::uint64_t, message_number>, unexpected_message*> absent;
    std::size_t at_senders = 0;

    /// By session: endpoints whose put waits for a receive, or whose message for `at_senders` to
    /// fall.
    std::map<std::uint64_t, std::shared_ptr<endpoint_state>> stalled;

    object_pool<posted_receive, max_spare_records> receives;
    object_pool<unexpected_message, max_spare_records> messages;
    receive_completions completions;
  };

  /// Holds the locks of one partition, or of all.
  class locks {
  public:
    explicit locks(std::span<partition> parts) noexcept : parts_{parts} {
      for (auto& each : parts_) {
        each.mutex.lock();
      }
    }
    locks(locks&& other) noexcept : parts_{std::exchange(other.parts_, {})} {}
    locks& operator=(locks&&) = delete;
    ~locks() { unlock(); }

    void unlock() noexcept {
      for (auto& each : std::exchange(parts_, {})) {
        each.mutex.unlock();
      }
    }

    [[nodiscard]] std::span<partition> partitions() const noexcept { return parts_; }

  private:
    std::span<partition> parts_;
  };

  /// What is left to do about a receive or a message once the locks are released.
  struct follow_up {
    posted_receive* receive = nullptr;
    std::shared_ptr<endpoint_state> source{}; ///< Null if there is no message.
    message_label label{};
    location where = location::lost;
    stored_payload payload{};
    error failure{}; ///< For a receive that gets no message.
  };

  [[nodiscard]] partition& partition_of(const endpoint_state& source) noexcept;

  /// Those that a receive from `source` looks at. It also follows `source` to its survivor.
  [[nodiscard]] locks lock_for(endpoint_state*& source, bool all);

  void carry_out(follow_up&& work, receive_completions::timing when);
  void carry_out(std::vector<follow_up> work);
  void give_back(posted_receive& receive);
  void cancel(posted_receive& receive, errc why);

  // These take the locks as held.

  [[nodiscard]] posted_receive& make_receive(const receive_request& wanted, std::size_t shard);
  void watch_limits(posted_receive& receive, const operation_options& options);
  [[nodiscard]] bool share_quota_out(partition* asking) noexcept;
  void enlist(posted_receive& receive);
  void delist(posted_receive& receive) noexcept;
  [[nodiscard]] posted_receive* take_posted(partition& part, const match_key& message);
  [[nodiscard]] static unexpected_message* find_unexpected(std::span<partition> parts,
                                                           const match_pattern& pattern);
  [[nodiscard]] static unexpected_message* find_in_lane(partition& part,
                                                        const message_label& label);
  static void move_message(partition& part, unexpected_message& message, location where);
  static void wake_stalled(partition& part);
  void drop(unexpected_message& message);

  /// Gives a message to `receive`, or if that is null, discards it.
  [[nodiscard]] follow_up pair(unexpected_message& message, posted_receive* receive);

  /// For a message that is in no table: pairs it, or else adds it to its table.
  [[nodiscard]] follow_up offer(unexpected_message& message);

  /// The same for a receive, which fails if it cannot go on.
  [[nodiscard]] follow_up repost(posted_receive& receive);

  /// Parts a receive from its message, and offers that to others.
  [[nodiscard]] follow_up unpair(posted_receive& receive);
  [[nodiscard]] static follow_up fail_receive(posted_receive& receive, error why);

  const node_context* node_;
  std::vector<partition> partitions_;

  // Changed under every partition's lock.
  std::uint64_t any_source_added_ = 0;
  bool closed_ = false;

  /// Used under every partition's lock, or under one and any_source_mutex_.
  posted_table<posted_receive> any_source_;
  std::atomic<bool> has_any_source_{false};
  biased_mutex any_source_mutex_;

  alignas(128) std::atomic<std::uint64_t> arrivals_{0}; ///< Orders unexpected messages.
};

} // namespace weft::detail
