#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "memreg/mapping.hpp"
#include "transport/verbs/device.hpp"

namespace weft::detail {

/// Registered buffers of one size, which go back to a receive queue in chains.
class receive_slots {
public:
  /// In the id of a receive's work request, beside its slot's number.
  static constexpr std::uint64_t id_bit = std::uint64_t{1} << 63U;

  /// All begin as recycled.
  [[nodiscard]] result<> create(const device& owner, std::size_t count, std::size_t slot_bytes,
                                protection domain = protection::shared) {
    slot_bytes_ = slot_bytes;
    memory_ = map_private(count * slot_bytes);
    recycled_.resize(count);
    std::iota(recycled_.begin(), recycled_.end(), 0U);
    return owner
        .register_memory({memory_.get(), count * slot_bytes},
                         IBV_ACCESS_LOCAL_WRITE | owner.relaxed_ordering(), domain)
        .map([&](registration made) { region_ = std::move(made); });
  }

  [[nodiscard]] const_bytes at(std::uint32_t slot) const noexcept {
    return {memory_.get() + slot * slot_bytes_, slot_bytes_};
  }

  void recycle(std::uint32_t slot) noexcept { recycled_.push_back(slot); }

  [[nodiscard]] std::size_t recycled() const noexcept { return recycled_.size(); }

  /// `post` is ibv_post_recv or ibv_post_srq_recv, with its queue bound.
  template <class Post>
  [[nodiscard]] result<> post_recycled(const Post& post) {
    constexpr std::size_t max_chain = 32;
    std::array<ibv_sge, max_chain> elements;     // NOLINT(*-member-init)
    std::array<ibv_recv_wr, max_chain> requests; // NOLINT(*-member-init)
    while (!recycled_.empty()) {
      ibv_recv_wr* first = nullptr;
      for (std::size_t index = 0; index < max_chain && !recycled_.empty(); ++index) {
        elements[index] = element_of(at(recycled_.back()), *region_);
        requests[index] = {id_bit | recycled_.back(), first, &elements[index], 1};
        first = &requests[index];
        recycled_.pop_back();
      }
      ibv_recv_wr* refused = nullptr;
      if (const int status = post(first, &refused); status != 0) {
        return check_verb(status, "posting RDMA receives", errc::link_lost);
      }
    }
    return {};
  }

private:
  std::size_t slot_bytes_ = 0;
  mapping memory_;
  registration region_;
  std::vector<std::uint32_t> recycled_; ///< With room for all.
};

} // namespace weft::detail
