#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#include <weft/codec.hpp>
#include <weft/domain.hpp>
#include <weft/executor.hpp>

// Typed messages.

namespace weft {

/// A message's id and type, declared once for both ends:
///
///     constexpr auto readings = weft::topic<reading>{3, "readings"};
template <encodable T>
struct topic {
  /// `label` is for errors, and has to last, as a literal does.
  constexpr explicit topic(std::uint16_t number, const char* label = nullptr) noexcept
      : id{number}, name{label} {}

  message_id id;
  const char* name;
};

/// As endpoint::send without a completion: takes a copy, or says `would_block`.
template <class T>
[[nodiscard]] result<> send(const endpoint& peer, const topic<T>& subject,
                            const std::type_identity_t<T>& value) {
  const auto bytes = codec<T>::encode(value);
  return peer.send(subject.id, std::as_bytes(std::span{bytes}));
}

/// As endpoint::deliver. A `value` that is a temporary is kept. Leave any other alone until the
/// message completes.
template <class T, std::convertible_to<T> Value = T>
pending<void> deliver(const endpoint& peer, const topic<T>& subject, Value&& value,
                      const operation_options& options = {}) {
  return peer.deliver(subject.id, detail::encode<T>(std::forward<Value>(value)).detached(),
                      options);
}

/// Sets the topic's handler, as domain::on_message does. It takes the value and, if it likes, the
/// `const weft::endpoint&` that sent it. A message that does not decode is not handed to it: the
/// sender gets `handler_failed`, and this side a `delivery_failed` event that says why.
///
/// With `run_on` the handler runs there and may block, still one message at a time and in order. A
/// message then counts as delivered, and against the receive budget, while it waits for its turn.
/// A drain waits for it. What the handler throws is counted, and its sender does not learn of it.
template <class T, class Handler>
  requires std::invocable<Handler&, T> || std::invocable<Handler&, T, const endpoint&>
void serve(const domain& node, const topic<T>& subject, Handler handler, executor run_on = {}) {
  const auto handle = [kept = std::make_shared<Handler>(std::move(handler))](
                          T value, const endpoint& sender) {
    if constexpr (std::invocable<Handler&, T, const endpoint&>) {
      (*kept)(std::move(value), sender);
    } else {
      (*kept)(std::move(value));
    }
  };
  node.on_message(subject.id, [handle, name = subject.name,
                               line = run_on ? in_order(std::move(run_on))
                                             : executor{}](message received) {
    auto value = detail::decode<T>(received.bytes(), "message", name).value();
    if (!line) {
      return handle(std::move(value), received.endpoint());
    }
    detail::run_for(received.endpoint().domain(), line,
                    [handle, value = std::move(value), sender = received.endpoint(),
                     charge = received.retain()]() mutable { handle(std::move(value), sender); });
  });
}

} // namespace weft
