#pragma once

#include <memory>
#include <string_view>

#include <weft/address.hpp>
#include <weft/endpoint.hpp>
#include <weft/event.hpp>
#include <weft/message.hpp>
#include <weft/options.hpp>

namespace weft {

namespace detail {
class domain_state;
} // namespace detail

/// Handlers, listeners and endpoints that are kept apart from the rest of a runtime, with NIC
/// actors and RDMA protection domains of their own. It lasts as long as its runtime.
///
/// Copies name the same domain, and any thread may call any function. A handler that is replaced
/// or removed gets nothing new, but another shard may still be inside it; shard::post gives a point
/// after which it is not.
class domain {
public:
  /// Sets or replaces the handler for `id`. Without a supplier, weft allocates for large messages,
  /// within the receive budget.
  void on_message(message_id id, message_handler handler, buffer_supplier supplier = {}) const;
  void remove_handler(message_id id) const;

  void on_accept(accept_handler handler) const;
  void on_event(event_handler handler) const;

  /// Accepts peers at `host:port`; set the handlers first. Port 0 picks a free one. A name is
  /// resolved in the calling thread. Gives the address that was bound.
  [[nodiscard]] result<address> listen(std::string_view where) const;

  /// Gives an endpoint that is usable at once, and dials behind the scenes until the peer answers.
  [[nodiscard]] result<endpoint> connect(std::string_view where,
                                         const connect_options& options = {}) const;

protected:
  explicit domain(std::shared_ptr<detail::domain_state> state) noexcept;

private:
  friend class runtime;

  std::shared_ptr<detail::domain_state> state_;
};

} // namespace weft
