#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include <caf/actor_proxy.hpp>
#include <caf/actor_system.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/mailbox_element.hpp>
#include <caf/proxy_registry.hpp>
#include <caf/sec.hpp>

#include <weft/actors.hpp>

#if CAF_MAJOR_VERSION == 0
#include <caf/scoped_execution_unit.hpp>
#endif

// The workings of CAF that differ between 0.17 and 1.x, behind one spelling.

namespace weft::detail::remote {

#if CAF_MAJOR_VERSION >= 1

using caf_unit = caf::scheduler;
using enqueue_result = bool;
using byte_buffer = caf::byte_buffer;

[[nodiscard]] inline caf::mailbox_element_ptr make_letter(caf::strong_actor_ptr sender,
                                                          caf::message_id id, caf::message body) {
  return caf::make_mailbox_element(std::move(sender), id, std::move(body));
}

/// Appends to `bytes`.
template <class... Values>
[[nodiscard]] caf::error save(caf::actor_system& system, byte_buffer& bytes, Values&... values) {
  auto sink = caf::binary_serializer{system, bytes};
  if ((sink.apply(values) && ...)) {
    return {};
  }
  return sink.get_error() ? sink.get_error() : make_error(caf::sec::invalid_argument);
}

template <class... Values>
[[nodiscard]] caf::error load_or_throw(caf::actor_system& system, caf::proxy_registry* proxies,
                                       std::span<const std::byte>& bytes, Values&... values) {
  if (proxies != nullptr) { // A node's id is read in the middle of a message.
    caf::proxy_registry::current(proxies);
  }
  auto source = caf::binary_deserializer{system, bytes.data(), bytes.size()};
  if ((source.apply(values) && ...)) {
    bytes = bytes.last(source.remaining());
    return {};
  }
  return source.get_error() ? source.get_error() : make_error(caf::sec::invalid_argument);
}

#else

using caf_unit = caf::execution_unit;
using enqueue_result = void;
using byte_buffer = std::vector<char>;

[[nodiscard]] inline caf::mailbox_element_ptr make_letter(caf::strong_actor_ptr sender,
                                                          caf::message_id id, caf::message body) {
  return caf::make_mailbox_element(std::move(sender), id, {}, std::move(body));
}

template <class... Values>
[[nodiscard]] caf::error save(caf::actor_system& system, byte_buffer& bytes, Values&... values) {
  return caf::binary_serializer{system, bytes}(values...);
}

template <class... Values>
[[nodiscard]] caf::error load_or_throw(caf::actor_system& system, caf::proxy_registry* proxies,
                                       std::span<const std::byte>& bytes, Values&... values) {
  auto unit = caf::scoped_execution_unit{&system};
  unit.proxy_registry_ptr(proxies);
  auto source =
      caf::binary_deserializer{&unit, reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  const auto read = [&]<class Value>(Value& value) {
    if constexpr (std::is_same_v<Value, caf::message>) {
      return value.load(source); // By way of `source`, its error would be dropped.
    } else {
      return source(value);
    }
  };
  auto why = caf::error{};
  std::ignore = (!(why = read(values)) && ...);
  bytes = bytes.last(source.remaining());
  return why;
}

#endif

/// Reads all of `bytes`. `proxies` may be null if the values have no handles.
template <class... Values>
[[nodiscard]] caf::error load(caf::actor_system& system, caf::proxy_registry* proxies,
                              std::span<const std::byte> bytes, Values&... values) {
  try {
    auto why = load_or_throw(system, proxies, bytes, values...);
    if (!why && !bytes.empty()) {
      return make_error(caf::sec::invalid_argument, std::string{"bytes are left over"});
    }
    return why;
  } catch (const std::exception& thrown) {
    return make_error(caf::sec::runtime_error, std::string{thrown.what()});
  }
}

/// Appends all of a letter but its sender and its id.
[[nodiscard]] inline caf::error save_content(caf::actor_system& system, byte_buffer& bytes,
                                             caf::mailbox_element& letter) {
#if CAF_MAJOR_VERSION >= 1
  return save(system, bytes, letter.payload);
#else
  auto sink = caf::binary_serializer{system, bytes};
  auto why = sink(letter.stages);
  return why ? why : caf::message::save(sink, letter.content());
#endif
}

[[nodiscard]] inline caf::expected<caf::mailbox_element_ptr> load_letter(
    caf::actor_system& system, caf::proxy_registry& proxies, std::span<const std::byte> bytes,
    const caf::strong_actor_ptr& sender, caf::message_id id) {
  auto body = caf::message{};
#if CAF_MAJOR_VERSION >= 1
  if (auto why = load(system, &proxies, bytes, body)) {
    return why;
  }
  return make_letter(sender, id, std::move(body));
#else
  auto stages = caf::mailbox_element::forwarding_stack{};
  if (auto why = load(system, &proxies, bytes, stages, body)) {
    return why;
  }
  return caf::make_mailbox_element(sender, id, std::move(stages), std::move(body));
#endif
}

/// From no actor, and from any thread. `receiver` may be null.
template <class... Values>
void tell(const caf::strong_actor_ptr& receiver, caf::message_id id, Values&&... values) {
  if (receiver) {
    receiver->enqueue(make_letter(nullptr, id, caf::make_message(std::forward<Values>(values)...)),
                      nullptr);
  }
}

/// What CAF does with a message to an actor that has exited.
inline void bounce(const caf::strong_actor_ptr& sender, caf::message_id id) {
  if (id.is_request()) {
    tell(sender, id.response_id(), make_error(caf::sec::request_receiver_down));
  }
}

/// An actor that stands for another, and has no mailbox.
class stand_in : public caf::actor_proxy {
public:
  using actor_proxy::actor_proxy;
  using actor_proxy::enqueue;

  enqueue_result enqueue(caf::mailbox_element_ptr letter, caf_unit* /*sender's*/) final {
    return static_cast<enqueue_result>(pass_on(std::move(letter)));
  }

  void kill_proxy(caf_unit* unit, caf::error reason) override { cleanup(std::move(reason), unit); }

  [[nodiscard]] const char* name() const final { return "weft.proxy"; }

protected:
  /// False if the letter will not arrive.
  virtual bool pass_on(caf::mailbox_element_ptr letter) = 0;

#if CAF_MAJOR_VERSION >= 1
private:
  void force_close_mailbox() final {}
#endif
};

} // namespace weft::detail::remote
