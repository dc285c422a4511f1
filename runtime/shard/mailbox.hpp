#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <variant>

#include <boost/mp11/algorithm.hpp>

#include "base/exhaustion.hpp"

namespace weft::detail {

/// An actor's address, which stays the same over restarts and loses no message. Any thread.
///
/// CAF discards a dead actor's mailbox. So a copy of each message is kept here until the actor
/// takes it, and the actor's next life is sent those that are left. A message without data is a
/// doorbell: ringing it again before it is taken does nothing.
template <class... Messages>
class mailbox {
public:
  using message = std::variant<Messages...>;

  /// Sends to one life of the actor, which calls `taken` just before it handles the message.
  using recipient = std::function<void(message, std::function<void()> taken)>;

  /// Does nothing after close().
  template <class Message>
  [[gnu::noinline]] void send(const Message& sent) noexcept {
    const auto whole = critical_section{};
    auto lock = std::unique_lock{mutex_};
    const auto number = std::is_empty_v<Message> ? index_of<Message> : next_number_++;
    if (closed_ || !persistently([&] { return keep(number, sent); })) {
      return;
    }
    const auto actor = recipient_;
    lock.unlock();
    if (actor) {
      pass_on(*actor, sent, number);
    }
  }

  /// A life of the actor begins.
  void attach(recipient actor) {
    const auto shared = std::make_shared<const recipient>(std::move(actor));
    auto lock = std::unique_lock{mutex_};
    recipient_ = shared;
    const auto left = untaken_;
    const auto rung = rung_;
    lock.unlock();
    for (const auto& [number, each] : left) {
      pass_on(*shared, each, number);
    }
    (ring_again<Messages>(*shared, rung), ...);
  }

  void detach() noexcept {
    auto gone = std::shared_ptr<const recipient>{};
    const auto lock = std::scoped_lock{mutex_};
    gone.swap(recipient_);
  }

  /// The actor has gone for good.
  void close() noexcept {
    auto dropped = std::map<std::uint64_t, message>{}; // Outside the lock.
    const auto lock = std::scoped_lock{mutex_};
    closed_ = true;
    dropped.swap(untaken_);
  }

  template <class Message>
  [[nodiscard]] std::size_t count_untaken() {
    const auto lock = std::scoped_lock{mutex_};
    return static_cast<std::size_t>(std::ranges::count(
        untaken_, index_of<Message>, [](const auto& each) { return each.second.index(); }));
  }

private:
  using doorbells = std::bitset<sizeof...(Messages)>;

  template <class Message>
  static constexpr std::uint64_t index_of = boost::mp11::mp_find<message, Message>::value;

  /// False for a doorbell that is ringing already.
  template <class Message>
  bool keep(std::uint64_t number, const Message& sent) {
    if constexpr (std::is_empty_v<Message>) {
      const bool was_ringing = rung_.test(number);
      rung_.set(number);
      return !was_ringing;
    } else {
      return untaken_.emplace(number, sent).second;
    }
  }

  template <class Message>
  void ring_again(const recipient& actor, const doorbells& rung) noexcept {
    if constexpr (std::is_empty_v<Message>) {
      if (rung.test(index_of<Message>)) {
        pass_on(actor, Message{}, index_of<Message>);
      }
    }
  }

  void pass_on(const recipient& actor, const message& sent, std::uint64_t number) noexcept {
    persistently([&] { actor(sent, [this, number] { forget(number); }); });
  }

  void forget(std::uint64_t number) noexcept {
    auto taken = typename decltype(untaken_)::node_type{};
    const auto lock = std::scoped_lock{mutex_};
    if (number < rung_.size()) {
      rung_.reset(number);
    } else {
      taken = untaken_.extract(number);
    }
  }

  std::mutex mutex_;
  std::shared_ptr<const recipient> recipient_;
  doorbells rung_;
  std::map<std::uint64_t, message> untaken_;
  std::uint64_t next_number_ = sizeof...(Messages); ///< The lower ones are the doorbells'.
  bool closed_ = false;
};

} // namespace weft::detail
