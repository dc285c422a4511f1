#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <rdma/fi_endpoint.h>

#include "domain.hpp"
#include "transceiver.hpp"

namespace weft::libfabric {

/// fi_endpoint(3): what a program sets up, and once it is enabled, its transceiver. operations.hpp
/// has its data transfers.
class endpoint final : public object {
public:
  [[nodiscard]] static int open(fid_domain* parent, fi_info* info, fid_ep** opened, void* context);

  endpoint(domain& parent, const fi_info& info, socket_address where, void* context);

  int bind(object& other, std::uint64_t flags) override;
  int control(int command, void* argument) override;

  /// Null until it is enabled.
  [[nodiscard]] transceiver* running() const noexcept { return running_.get(); }

  /// Whether it was opened with all of those.
  [[nodiscard]] bool has(std::uint64_t caps) const noexcept { return (caps_ & caps) == caps; }

  /// For the calls that take no flags.
  [[nodiscard]] std::uint64_t transmit_flags() const noexcept { return transmit_flags_; }
  [[nodiscard]] std::uint64_t receive_flags() const noexcept { return receive_flags_; }

  [[nodiscard]] bool fences_access() const noexcept { return fences_access_; }
  [[nodiscard]] std::size_t min_multi_receive() const noexcept { return min_multi_receive_; }

private:
  int bind_queue(completion_queue& queue, std::uint64_t flags);
  int bind_counter(counter& tally, std::uint64_t flags);
  int enable();
  int access_flags(std::uint64_t& flags, bool sets);
  int get_name(void* address, std::size_t* size);
  int set_name(void* address, std::size_t size);
  int get_option(int level, int name, void* value, std::size_t* size);
  int set_option(int level, int name, const void* value, std::size_t size);
  ssize_t cancel(void* context);

  facade<fid_ep> facade_;
  use<domain> domain_;
  socket_address where_;
  std::uint64_t caps_;
  std::uint64_t transmit_flags_;
  std::uint64_t receive_flags_;
  bool fences_access_;
  std::size_t min_multi_receive_ = 64;
  endpoint_bindings bound_;
  std::unique_ptr<transceiver> running_;
};

} // namespace weft::libfabric
