#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "actors/node_context.hpp"
#include "actors/operations/posted_table.hpp"
#include "actors/operations/unexpected_table.hpp"
#include "transport/protocol/operation.hpp"

namespace weft::detail {

class endpoint_state;

/// A plain or tagged message, apart from its bytes.
struct message_label {
  [[nodiscard]] match_key key() const noexcept;
  [[nodiscard]] receipt as_receipt() const;

  std::shared_ptr<endpoint_state> source;
  std::uint64_t session = 0; ///< The source's session_key() when the message came.
  bool tagged = false;
  std::uint64_t tag = 0;
  std::optional<std::uint64_t> data{};
  std::size_t size = 0;
  std::optional<std::byte*> put_at{}; ///< Set if it is a put that spends a receive.
};

/// A receive, from its posting to its completion, which runs on its home shard.
struct posted_receive {
  match_pattern pattern;
  mutable_bytes buffer;
  operation op;
  const shard_context* home = nullptr;

  // The matcher's, under its mutex.
  std::uint64_t number = 0;
  std::weak_ptr<endpoint_state> lander{}; ///< The endpoint that has taken it for a large message.
  error ending{};                         ///< Why it is to end as soon as it is given back.
  std::atomic<bool> recalled{false};      ///< Whether `ending` is set, for the lander's shard.

  // The home shard's.
  std::optional<timer> deadline{};
  bool completed = false;
};

using receive_ptr = std::shared_ptr<posted_receive>;

/// Matches a domain's receives with its messages, across its shards. A source is one session of an
/// endpoint. Its tables are shared, so no allocation in here is allowed to fail. Any thread.
class matcher : public std::enable_shared_from_this<matcher> {
public:
  explicit matcher(std::size_t max_receives) noexcept : max_receives_{max_receives} {}

  /// `source` is null for any. After an error, the receive is as it was.
  [[nodiscard]] result<> post(const receive_ptr& receive, endpoint_state* source,
                              const operation_options& options);

  [[nodiscard]] std::optional<receipt> probe(match_pattern pattern, endpoint_state* source);

  /// The oldest receive for an arriving message. Without one, the message counts as stalled, and
  /// its endpoint is woken when one is posted, until keep() or the next call.
  [[nodiscard]] receive_ptr take(const message_label& label);

  /// Completes a receive that was taken. `bytes` is empty if they are in place already.
  static errc complete(const receive_ptr& receive, const message_label& label, const_bytes bytes,
                       bool may_run_here = true);

  /// Returns a receive that was taken for a large message which will not land there after all.
  void give_back(const receive_ptr& receive);

  /// Keeps a message for a later receive, unless one has been posted since take().
  void keep(message_label label, std::shared_ptr<const std::byte> bytes);

  /// The stalled message may have been withdrawn. If not, the endpoint calls take() again.
  void forget_stalled(std::uint64_t source);

  /// An endpoint has turned out to be another.
  void rename(std::uint64_t source, endpoint_state& heir);

  /// Fails the receives that wait for one endpoint, whose session has ended.
  void end_source(std::uint64_t source, const error& why);

  /// Fails every receive, drops every message, and refuses more.
  void close();

private:
  struct kept_message {
    message_label label;
    std::shared_ptr<const std::byte> bytes;
  };

  void cancel(const receive_ptr& receive, errc why);
  void watch_limits(const receive_ptr& receive, const operation_options& options);

  // These take the lock as held, and may release it.
  void match_or_wait(std::unique_lock<std::mutex>& lock, const receive_ptr& receive);
  [[nodiscard]] std::vector<receive_ptr> remove_those_of(std::uint64_t source);

  void enlist(const receive_ptr& receive);
  [[nodiscard]] receive_ptr delist(std::optional<receive_ptr> removed);

  std::size_t max_receives_;
  std::mutex mutex_;
  posted_table<receive_ptr> posted_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_source_; ///< Source and number.
  unexpected_table<kept_message> unexpected_;
  std::map<std::uint64_t, message_label> stalled_; ///< By source.
  std::uint64_t posts_ = 0;
  bool closed_ = false;
};

} // namespace weft::detail
