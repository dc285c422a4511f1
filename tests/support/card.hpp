// Makes Soft-RoCE look and behave like a card. It lies under strict_verbs, and over libibverbs.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <infiniband/verbs.h>

namespace weft::test::card {

/// The default is Soft-RoCE as it is.
struct profile {
  enum class windows_are : std::uint8_t { real, only_advertised, absent };

  ibv_transport_type protocol = IBV_TRANSPORT_IB;
  /// Each of the guest's networks is then a fabric of its own, and all have the prefix fe80::.
  bool is_infiniband = false;
  std::vector<std::uint16_t> partitions{0xffff};
  std::uint16_t ethernet_lid = 0;
  std::optional<ibv_port_state> state{};
  std::uint8_t speed = 0; ///< Of one of 4 lanes, as ibv_port_attr has it. 0 leaves it alone.
  /// The GID table has a container's address in front of the host's.
  bool has_container = false;

  windows_are windows = windows_are::real;
  bool has_srq = true;
  bool has_atomics = true;
  std::uint32_t max_inline_bytes = ~0U;
  int max_elements = 32;
  int completion_vectors = 0; ///< 0 leaves them alone.
  bool ignores_access_flags = false;
  bool pins_queues = false;

  std::chrono::microseconds control_time{}; ///< Added to each call that is a firmware command.

  // For one test's faults.
  bool kernel_copies_at_fork = true;
  std::function<bool()> hides_last_device{}; ///< As if it were yet to be plugged in.
  std::function<void()> resolve_neighbour{}; ///< In the move to RTR, and in ibv_create_ah.
  /// Gives an errno with which to refuse that registration, or 0.
  std::function<int(std::span<const std::byte>)> refuse_pin{};
  std::function<int()> refuse_queue_pair{};
};

/// "connectx-roce", "connectx-ib", "broadcom" or "e810". Throws at any other name.
[[nodiscard]] profile named(std::string_view name);

/// That of WEFT_TEST_CARD, or else the default. A test begins with it.
[[nodiscard]] profile under_test();

/// Has another profile for a scope. Devices should be opened and closed within it.
class acting_as {
public:
  explicit acting_as(const profile& wanted);
  acting_as(const acting_as&) = delete;
  acting_as& operator=(const acting_as&) = delete;
  ~acting_as();
};

struct registration {
  std::span<const std::byte> bytes;
  unsigned access;
  const ibv_pd* domain;
};

/// What the card has been asked since the last acting_as began.
struct requests {
  std::vector<registration> registrations;
  std::vector<ibv_ah_attr> paths;
  std::vector<ibv_qp_attr> made_ready;   ///< The moves to RTS.
  std::vector<std::uint16_t> partitions; ///< Their indices.
  std::vector<const ibv_pd*> queue_pairs;
  std::vector<int> completion_vectors;
  std::size_t control_calls = 0;
  /// libibverbs reads that variable when it first lists the devices.
  bool may_destroy_after_removal = false;
};

[[nodiscard]] requests asked();

// For strict_verbs, in place of libibverbs's.
ibv_context* open_device(ibv_device* device);
ibv_cq* create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                  int vector);
ibv_srq* create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted);
ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted);
int destroy_qp(ibv_qp* pair);

} // namespace weft::test::card
