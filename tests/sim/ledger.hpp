#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "sim/model.hpp"
#include "sim/session_log.hpp"
#include "support/pattern.hpp"

namespace weft::sim {

enum class operation_type : std::uint8_t { put, get, atomic, call, tagged, receive, word };

inline constexpr std::size_t largest_operation = 130'000;

/// Orders what hosts do and see, also within one turn. 0 is never.
using moment = std::uint64_t;

/// A part of a node's region, used for one put or get only.
struct block {
  std::span<std::byte> bytes;
  bool revoking = false;
  bool sealed = false; ///< Its owner has put a marker in it, which nothing may overwrite.
};

/// An atomic of any kind, on a word that nothing else touches.
struct word_change {
  std::span<const std::byte> place{};
  std::uint64_t before = 0;
  std::uint64_t after = 0;
};

struct operation_record {
  [[nodiscard]] bool succeeded() const noexcept { return outcome && !*outcome; }

  operation_type type{};
  std::uint64_t target = 0; ///< The incarnation that it is meant for.
  test::byte_vector local{};
  block* remote = nullptr;
  std::optional<std::size_t> behind{}; ///< The put that was accepted just before it.
  bool forged = false;                 ///< Its descriptor is wrong.
  bool is_transfer = false;
  bool notifies = false;
  std::size_t notifications = 0;
  time_point grant_expires_at = detail::never;
  time_point began{};
  bool turned_down = false; ///< A call that its handler fails.
  word_change word{};
  session_log::life_id life = 0;
  endpoint peer{};                          ///< Empty for a receive from any source.
  std::shared_ptr<const endpoint> holder{}; ///< Of the grant that it uses.
  std::optional<time_point> deadline{};
  bool cancelled = false;
  bool fenced = false;
  bool has_tag = false;
  bool ends_unconfirmed = false;         ///< Its success may say only that its buffer is free.
  std::optional<std::size_t> claim_of{}; ///< The claimed message that this receive is for.
  start_origin origin{};
  const void* queue = nullptr; ///< As queue_of() gives it.

  const void* posted_on = nullptr; ///< The same, for a receive too.
  bool accepted = false;
  /// The puts that were under way on its endpoint when it was accepted.
  std::vector<std::size_t> puts_ahead{};
  /// Those on other endpoints while it was under way. A merge can put one of them ahead of it.
  std::vector<std::size_t> puts_beside{};
  std::uint64_t session = 0;                         ///< Its endpoint's, when it completed.
  std::uint64_t reached = 0;                         ///< The incarnation at the other end of that.
  std::optional<std::uint64_t> session_at_receipt{}; ///< Of a message: its receiver's then.
  bool from_earlier_session = false;                 ///< As its receipt said.
  std::size_t effects = 0;
  std::optional<error> outcome{};
  std::uint64_t fetched = 0;
  moment started_at = 0;
  moment effect_at = 0; ///< Its handler ran, or it was claimed or received.
  moment ended_at = 0;

  // Of a message for a receive.
  bool deferred = false; ///< A later message was confirmed before it.
  bool claimed = false;
  bool discarded = false;
  bool asked_by_tag = false;
  bool asked_before_a_merge =
      false;                  ///< Its receive could match it only from some time after asked_at.
  bool needs_a_taker = false; ///< It has succeeded, and its receiver may not have buffered it.
  session_log::life_id taken_by = 0;
  moment asked_at = 0;  ///< It was claimed, or else its receive was posted.
  moment wanted_at = 0; ///< Its receive was posted, or it was discarded.
};

/// What is promised of operations other than plain messages, checked from what hosts can see. It
/// outlives the nodes, and so does their memory.
class ledger {
public:
  struct node_memory {
    std::span<std::byte> bytes; ///< It begins with the counter that atomics add to.
    std::shared_ptr<void> owner;
    std::size_t used = sizeof(std::uint64_t);
    region_descriptor named{};
    std::set<std::uint64_t> fetched{};
    std::uint64_t maybe_added = 0;
    large_unexpected policy = large_unexpected::buffer_if_it_fits;
  };

  ledger(world& home, model& oracle, session_log& sessions, std::size_t max_receives) noexcept
      : world_{&home}, model_{&oracle}, sessions_{&sessions}, max_receives_{max_receives} {}

  [[nodiscard]] node_memory& add_node(std::span<std::byte> bytes, std::shared_ptr<void> owner);
  [[nodiscard]] node_memory* find_node(std::uint64_t incarnation);

  /// Null if the node's region is used up.
  [[nodiscard]] block* add_block(node_memory& owner, std::size_t size);
  static void seal(block& ended);

  [[nodiscard]] std::size_t add(operation_record record);
  [[nodiscard]] operation_record& at(std::size_t index) { return records_.at(index); }
  [[nodiscard]] const std::deque<operation_record>& records() const noexcept { return records_; }
  [[nodiscard]] bool lossless() const noexcept { return model_->lossless(); }
  /// Whether two operations of one endpoint are known to have been in the same session.
  [[nodiscard]] bool share_a_session(const operation_record& one,
                                     const operation_record& other) const;

  /// A call's handler has run, or a tagged message has been received.
  void took_effect(std::span<const std::byte> bytes);
  /// The target has an entry with the remote data of this put.
  void put_reported(std::size_t index);
  /// The target has the notification of this transfer.
  void notified(std::size_t index);

  /// A `send_failed` event for a notification.
  void notification_rejected(const error& why);
  void fetched(std::size_t index, std::uint64_t value);
  /// `why` is empty if it was accepted.
  void started(std::size_t index, const error& why);
  void received(std::size_t sent, const receipt& got, std::size_t receive, bool by_tag);
  void claimed(std::size_t sent, const receipt& seen, session_log::life_id by);
  void discarded(std::size_t sent);
  /// A `send_failed` event, which is for an operation that has ended unconfirmed.
  void rejected(const error& why);
  /// A flush that was accepted on `queue` just before operation `before` has succeeded.
  void flushed(const void* queue, std::size_t before);
  void completed(std::size_t index, const error& outcome);

  [[nodiscard]] bool settled() const;
  void finish();

  void check(bool promise, std::size_t index, const char* broken);

private:
  [[nodiscard]] bool is_right_failure(std::size_t index, const error& outcome);
  /// Whether its target has to refuse it, and with what.
  [[nodiscard]] errc due_refusal(const operation_record& record) const;
  void check_failed_puts(std::size_t index);
  [[nodiscard]] bool has_too_many_receives(session_log::life_id life) const;
  void check_matching(std::size_t index);
  void note_confirmed_message(std::size_t index);
  /// How many messages have succeeded, and were neither received nor discarded.
  [[nodiscard]] std::size_t count_unread(bool unconfirmed) const;

  world* world_;
  model* model_;
  session_log* sessions_;
  std::size_t max_receives_;
  std::deque<node_memory> nodes_;
  std::deque<block> blocks_;
  std::deque<operation_record> records_;
  moment clock_ = 0;
  std::size_t rejections_ = 0;
};

} // namespace weft::sim
