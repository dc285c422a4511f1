#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/domain/nic_state.hpp"
#include "runtime/endpoint/endpoint_messages.hpp"

namespace weft::detail {

/// What an endpoint tells of a link.
struct link_facts {
  transport kind = transport::none;
  std::uint64_t epoch = 0;
  std::size_t rails = 0;
  bool encrypted = false;
  bool rdma_failed = false; ///< Both sides have RDMA, and it was tried in vain.
};

/// A link that both sides have committed to, and that has yet to start.
struct negotiated_link {
  link_facts facts{};
  attempt_id attempt{};
  lent_setup lent{};
  mapping log_memory{};
  std::size_t log_capacity = 0; ///< Of that memory.
  std::unique_ptr<stream> connection{};
  std::shared_ptr<tls_session> tls{}; ///< Set if the link is to be encrypted.
  bool better_later =
      false; ///< A preferred transport, or a rail, failed for a reason that may pass.
  bool probes_first = false; ///< True at one end of the link.
};

} // namespace weft::detail
