#pragma once

#include <memory>
#include <string_view>

#include <weft/address.hpp>
#include <weft/endpoint.hpp>
#include <weft/event.hpp>
#include <weft/message.hpp>
#include <weft/nic.hpp>
#include <weft/options.hpp>
#include <weft/region.hpp>

namespace weft {

namespace detail {
class domain_state;
} // namespace detail

/// Handlers, listeners, endpoints and regions that are kept apart from the rest of a runtime, with
/// NICs and RDMA protection domains of their own. It lasts until close(), or its runtime's end.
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

  /// Registers the host's memory, and pins it on each of the domain's RDMA devices.
  [[nodiscard]] result<region> register_region(std::span<std::byte> bytes,
                                               const region_options& options = {}) const;

  /// Makes a region of zeroed shared memory. With rights::remote_read, a peer on this host that is
  /// sent a large part of it maps all of it, and reads it in place.
  [[nodiscard]] result<region> allocate_region(std::size_t size,
                                               const region_options& options = {}) const;

  [[nodiscard]] result<nic> allocate_nic(const nic_options& options = {}) const;

  /// Closes the listeners and the devices, and frees the name. Says `busy` while the domain has an
  /// endpoint, a region or a NIC allocation, and for the runtime's own.
  [[nodiscard]] result<> close() const;

protected:
  explicit domain(std::shared_ptr<detail::domain_state> state) noexcept;

private:
  friend class runtime;

  std::shared_ptr<detail::domain_state> state_;
};

} // namespace weft
