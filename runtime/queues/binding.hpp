#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/completion_queue.hpp>

#include "transport/protocol/operation.hpp"

namespace weft::detail {

/// What an operation's options say about its entry.
struct report_request {
  [[nodiscard]] static report_request of(const operation_options* options) noexcept {
    return options == nullptr ? report_request{}
                              : report_request{options->context, options->report, options->inject};
  }

  std::uint64_t context = 0;
  std::optional<bool> report{};
  bool inject = false;
};

/// One direction of a binding: its credits, and the rules for what is reported. Any thread.
class binding_side {
public:
  /// Null if `wanted` has neither a queue nor a counter.
  [[nodiscard]] static std::shared_ptr<binding_side> make(const weft::binding& wanted);

  explicit binding_side(const weft::binding& wanted);

  /// The same queue, counter and rules, with all its credits.
  binding_side(const binding_side& like);
  binding_side& operator=(const binding_side&) = delete;
  ~binding_side() = default;

  /// Takes one of `side`'s credits and a place in its queue for `ticket`, or neither.
  [[nodiscard]] static bool take(const std::shared_ptr<binding_side>& side, report_ticket& ticket,
                                 report_request asked);

  /// For an operation that was refused after all.
  void give_back();

  /// Returns the credit, and reports. `entry` gets the ticket's context.
  void finish(std::size_t shard, const report_ticket& ticket, full_entry&& entry);

  /// For the entry of a peer's put, which has no credit. If there is no place, `wake` is called
  /// when there may be.
  [[nodiscard]] bool take_place_or_wait(std::uint64_t waiter, const std::function<void()>& wake);
  void add_entry(std::size_t shard, full_entry&& entry);
  void count(bool success);

  /// Whether take() would succeed. `wake` is as above; credits come back on the endpoint's shard.
  [[nodiscard]] bool has_room_or_wait(std::uint64_t waiter, const std::function<void()>& wake);

  [[nodiscard]] std::size_t credits() const noexcept { return credits_; }

private:
  [[nodiscard]] bool take_credit_and_place() noexcept;

  std::shared_ptr<completion_queue_state> queue_; ///< Not a handle: it does not keep it open.
  std::shared_ptr<counter_state> counter_;
  bool selective_;
  bool report_by_default_;
  std::size_t max_credits_;
  std::atomic<std::size_t> credits_{max_credits_};
};

struct bound_sides {
  std::shared_ptr<binding_side> transmit;
  std::shared_ptr<binding_side> receive;
  bool count_remote_access = false;
  bool put_spends_receive = false;
};

/// An endpoint's or a domain's current bindings. Any thread reads them without a lock, so those
/// that were replaced are kept.
class binding_slot {
public:
  [[nodiscard]] result<> set(const bindings& wanted);

  /// Null until set().
  [[nodiscard]] const bound_sides* get() const noexcept {
    return current_.load(std::memory_order_acquire); // Pairs with publish().
  }

  /// The side that operations take their credits from, or null.
  [[nodiscard]] const std::shared_ptr<binding_side>* transmit() const noexcept {
    const auto* sides = get();
    return sides != nullptr && sides->transmit ? &sides->transmit : nullptr;
  }

  /// Takes the same queues, counters and rules as `other` has, if any, with credits of its own.
  void copy_from(const binding_slot& other);

  /// Takes `other`'s very bindings, if it has any.
  void adopt(const binding_slot& other);

  [[nodiscard]] credit_levels credits() const noexcept;

private:
  void publish(bound_sides sides);

  std::atomic<const bound_sides*> current_{nullptr};
  std::mutex mutex_;
  std::vector<std::unique_ptr<const bound_sides>> all_;
};

} // namespace weft::detail
