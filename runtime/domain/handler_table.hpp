#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <weft/call.hpp>
#include <weft/event.hpp>
#include <weft/message.hpp>

namespace weft::detail {

/// The host's handlers. A table is never changed, only replaced, so shards read it without a lock.
struct handler_table {
  struct entry {
    message_handler handler;
    buffer_supplier supplier;
  };

  [[nodiscard]] const entry* find(message_id id) const noexcept { return at(messages, id); }
  [[nodiscard]] const call_handler* find_call(message_id id) const noexcept {
    return at(calls, id);
  }

  /// An empty handler removes the one that was there.
  void set(message_id id, message_handler handler, buffer_supplier supplier) {
    slot(messages, id) =
        handler ? std::make_shared<entry>(entry{std::move(handler), std::move(supplier)}) : nullptr;
  }
  void set_call(message_id id, call_handler handler) {
    slot(calls, id) = shared_if_set(std::move(handler));
  }

  template <class Handler>
  [[nodiscard]] static std::shared_ptr<const Handler> shared_if_set(Handler handler) {
    return handler ? std::make_shared<Handler>(std::move(handler)) : nullptr;
  }

  std::vector<std::shared_ptr<const entry>> messages; ///< By id.
  std::vector<std::shared_ptr<const call_handler>> calls;
  std::shared_ptr<const accept_handler> on_accept;
  std::shared_ptr<const event_handler> on_event;

private:
  template <class T>
  [[nodiscard]] static T* at(const std::vector<std::shared_ptr<T>>& all, message_id id) noexcept {
    const auto index = static_cast<std::size_t>(id);
    return index < all.size() ? all[index].get() : nullptr;
  }

  template <class T>
  [[nodiscard]] static T& slot(std::vector<T>& all, message_id id) {
    const auto index = static_cast<std::size_t>(id);
    all.resize(std::max(all.size(), index + 1));
    return all[index];
  }
};

} // namespace weft::detail
