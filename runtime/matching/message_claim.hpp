#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include <weft/claimed_message.hpp>

#include "base/fork.hpp"
#include "runtime/matching/matcher.hpp"

namespace weft::detail {

/// What is behind a weft::claimed_message. Any thread.
class message_claim {
public:
  /// Empty if no message matches. `source` is null for any.
  [[nodiscard]] static std::optional<claimed_message> take(std::shared_ptr<matcher> owner,
                                                           const match_pattern& pattern,
                                                           endpoint_state* source) {
    auto seen = receipt{};
    auto* message = owner->claim(pattern, source, seen);
    if (message == nullptr) {
      return std::nullopt;
    }
    auto handle = claimed_message{};
    handle.state_ =
        persistently([&] { return make_process_owned<message_claim>(owner, *message, seen); });
    return handle;
  }

  message_claim(std::shared_ptr<matcher> owner, unexpected_message& message, receipt seen) noexcept
      : seen_{std::move(seen)}, owner_{std::move(owner)}, message_{&message} {}
  message_claim(const message_claim&) = delete;
  message_claim& operator=(const message_claim&) = delete;
  ~message_claim() { discard(); }

  [[nodiscard]] const receipt& seen() const noexcept { return seen_; }
  [[nodiscard]] bool is_tagged() const noexcept { return is_tagged_; }

  [[nodiscard, gnu::noinline]] result<> receive(const receive_request& wanted) {
    auto* message = message_.exchange(nullptr);
    if (message == nullptr) {
      return fail(errc::invalid_argument, "the message has been received or discarded already");
    }
    auto started = set_up([&] { return owner_->receive_claimed(wanted, *message); });
    if (!started) {
      message_ = message;
    }
    return started;
  }

  void discard() {
    if (auto* message = message_.exchange(nullptr)) {
      owner_->discard(*message);
    }
  }

private:
  receipt seen_; ///< Its handle keeps the domain.
  std::shared_ptr<matcher> owner_;
  std::atomic<unexpected_message*> message_;
  bool is_tagged_ = message_.load()->label.tagged;
};

/// What an operation that receives a claimed message has as its buffer's owner.
struct claimed_target {
  std::shared_ptr<message_claim> message;
  std::shared_ptr<void> owner;
};

} // namespace weft::detail
