#pragma once

#include <concepts>
#include <coroutine>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include <weft/codec.hpp>
#include <weft/pending.hpp>

// Typed calls. <weft/serve.hpp> has the server's side.

namespace weft {

/// Whether a call may be made again when it is not known to have failed. Only a pool does that.
enum class idempotence : std::uint8_t { none = 0, idempotent = 1 };

inline constexpr auto idempotent = idempotence::idempotent;

/// A call's id and types, declared once for both ends:
///
///     constexpr auto get = weft::method<std::string, record>{1, "kv.get", weft::idempotent};
///
/// `Reply` may be void; for no request, use std::monostate. The payloads are the codecs' bytes and
/// nothing else, so the other end may also be an untyped call or handler.
template <encodable Request, class Reply = void>
  requires std::is_void_v<Reply> || encodable<Reply>
struct method {
  /// `label` is for metrics, status and errors, and has to last, as a literal does.
  constexpr explicit method(std::uint16_t number, const char* label = nullptr,
                            idempotence kind = idempotence::none) noexcept
      : id{number}, name{label}, repeats{kind} {}

  message_id id;
  const char* name;
  idempotence repeats;
};

/// As weft::pending, for a typed call.
template <class Reply>
class [[nodiscard]] pending_reply {
public:
  using value_type = Reply;

  /// It is weft's own: a host gets one from weft::call. `encode` gives a detail::encoded.
  template <class Encode>
  pending_reply(const endpoint& peer, message_id id, const char* name, const Encode& encode,
                const operation_options& options)
      : request_{encode()}, call_{peer.call(id, {}, options)} {
    call_.options().method_name = name;
  }

  /// Says `would_block` if there is no room now. `done` takes a `result<Reply>`.
  template <std::invocable<result<Reply>> Done>
  [[nodiscard]] result<> then(Done done) const {
    return request_.lend_to(call_).then(decoding(std::move(done)));
  }

  template <std::invocable<result<Reply>> Done>
  [[nodiscard]] result<> enqueue(Done done) const {
    return request_.give_to(call_).enqueue(detail::copyable(decoding(std::move(done))));
  }

  [[nodiscard]] result<Reply> wait() const {
    return decode(request_.lend_to(call_).wait(), call_.options().method_name);
  }

  class awaiter {
  public:
    explicit awaiter(const pending_reply& call) noexcept : call_{&call} {}

    [[nodiscard]] bool await_ready() const noexcept { return false; }

    bool await_suspend(std::coroutine_handle<> waiting) {
      const auto started =
          call_->request_.lend_to(call_->call_).enqueue([this, waiting](result<parcel>&& reply) {
            reply_ = &reply; // It lasts for as long as the coroutine runs from here.
            waiting.resume();
          });
      if (!started) { // Otherwise it may have been resumed by now, and this be gone.
        refusal_ = started.error();
      }
      return started.has_value();
    }

    [[nodiscard]] result<Reply> await_resume() {
      if (reply_ == nullptr) [[unlikely]] {
        return tl::unexpected{std::move(refusal_)};
      }
      return decode(result<parcel>{std::move(*reply_)}, call_->call_.options().method_name);
    }

  private:
    const pending_reply* call_; ///< What is awaited lasts until the coroutine has been resumed.
    result<parcel>* reply_ = nullptr;
    error refusal_;
  };

  [[nodiscard]] awaiter operator co_await() const { return awaiter{*this}; }

  /// As pending::options.
  [[nodiscard]] operation_options& options() noexcept { return call_.options(); }

private:
  [[nodiscard]] static result<Reply> decode(const result<parcel>& reply, const char* name) {
    if (!reply) [[unlikely]] {
      return tl::unexpected{reply.error()};
    }
    return detail::decode<Reply>(reply->bytes(), "reply", name);
  }

  template <class Done>
  [[nodiscard]] auto decoding(Done done) const {
    return [done = std::move(done), name = call_.options().method_name](
               const result<parcel>& reply) mutable { done(decode(reply, name)); };
  }

  detail::encoded request_;
  mutable pending<parcel> call_; ///< It is pointed at request_ when it starts, since that may move.
};

/// Describes a call. A `request` that is a temporary is kept. Leave any other alone until the call
/// completes.
template <class Request, class Reply, std::convertible_to<Request> Value = Request>
pending_reply<Reply> call(const endpoint& peer, const method<Request, Reply>& called,
                          Value&& request, const operation_options& options = {}) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the request may be a string literal.
  const auto encode = [&] { return detail::encode<Request>(std::forward<Value>(request)); };
  return {peer, called.id, called.name, encode, options};
}

} // namespace weft
