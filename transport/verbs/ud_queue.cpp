#include "transport/verbs/ud_queue.hpp"

#include <algorithm>
#include <cerrno>

namespace weft::detail {
namespace {

// In front of every datagram that is received, whether or not it had a routing header.
constexpr std::size_t routing_header_bytes = sizeof(ibv_grh);

// With the top bit set, it would take privileges.
constexpr std::uint32_t queue_key = 0x7765'6674;

constexpr std::size_t least_receive_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_receives = 4096;
constexpr int wanted_send_slots = 128;

} // namespace

result<std::unique_ptr<ud_queue>> ud_queue::create(std::shared_ptr<completion_channel> channel,
                                                   const route& way) {
  auto& owner = channel->owner();
  const auto deepest = std::min(owner.limits().max_qp_wr, owner.limits().max_cqe / 2);
  auto made = std::make_unique<ud_queue>();
  const auto mtu = made->max_bytes_ = mtu_bytes(way.attributes.active_mtu);
  // A datagram that finds no receive is dropped. These last a third of a millisecond at full speed,
  // as far as a quarter of the memlock limit allows.
  const auto wanted_bytes = std::min(static_cast<std::size_t>(way.speed_gbps * 42'000),
                                     memlock_limit().value_or(~std::size_t{0}) / 4);
  const auto receives = std::min({std::max(least_receive_bytes, wanted_bytes) / mtu, max_receives,
                                  static_cast<std::size_t>(deepest)});
  const auto sends = static_cast<std::size_t>(std::min(wanted_send_slots, deepest));
  made->destinations_.resize(sends);
  made->staging_ = map_private(sends * mtu);
  return made->completions_.create(std::move(channel), sends + receives)
      .and_then([&] { return made->slots_.create(owner, receives, routing_header_bytes + mtu); })
      .and_then([&] {
        return owner.register_memory({made->staging_.get(), sends * mtu}, IBV_ACCESS_LOCAL_WRITE);
      })
      .and_then([&](registration region) {
        made->staging_region_ = std::move(region);
        return made->create_pair(way, static_cast<std::uint32_t>(receives));
      })
      .and_then([&] { return made->post_recycled(); })
      .map([&] { return std::move(made); });
}

result<> ud_queue::create_pair(const route& way, std::uint32_t receives) {
  auto wanted = ibv_qp_init_attr{};
  wanted.send_cq = wanted.recv_cq = completions_.get();
  wanted.cap = {static_cast<std::uint32_t>(destinations_.size()), receives, 1, 1, 0};
  wanted.qp_type = IBV_QPT_UD;
  const auto created = completions_.channel().owner().create_queue_pair(wanted);
  if (!created) {
    return failure{created.error()};
  }
  pair_.reset(*created);
  inline_bytes_ = wanted.cap.max_inline_data;

  auto attributes = ibv_qp_attr{};
  attributes.port_num = way.port;
  attributes.pkey_index = way.partition_index;
  attributes.qkey = queue_key;
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    return check_verb(::ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE | mask),
                      "ibv_modify_qp");
  };
  return move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
      .and_then([&] { return move_to(IBV_QPS_RTR, 0); })
      .and_then([&] { return move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN); });
}

void ud_queue::send(const std::shared_ptr<const ud_destination>& target, const_bytes header,
                    const_bytes payload) {
  const auto slot = added_ % destinations_.size();
  auto* start = staging_.get() + slot * max_bytes_;
  auto& [request, elements] = chain_.emplace_back();
  auto& element = elements.front();
  element = element_of({start, copy_bytes(copy_bytes(start, header), payload)}, *staging_region_);
  request.wr_id = added_++;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = (added_ % std::max<std::size_t>(1, destinations_.size() / 4) == 0
                            ? unsigned{IBV_SEND_SIGNALED}
                            : 0U) |
                       (element.length <= inline_bytes_ ? unsigned{IBV_SEND_INLINE} : 0U);
  request.wr.ud = {target->handle.get(), target->queue_pair, queue_key};
  if (destinations_[slot] != target) {
    destinations_[slot] = target;
  }
}

result<> ud_queue::post() {
  if (chain_.empty()) {
    return {};
  }
  const int status = post_together(*pair_, chain_);
  chain_.clear();
  completions_.channel().expect_input();
  return check_verb(status, "ibv_post_send", errc::link_lost);
}

result<bool> ud_queue::collect(std::vector<datagram>& arrived) {
  auto status = IBV_WC_SUCCESS;
  const auto polled = completions_.poll([&](const ibv_wc& done) {
    const auto slot = static_cast<std::uint32_t>(done.wr_id);
    if (done.status != IBV_WC_SUCCESS) {
      status = status == IBV_WC_SUCCESS ? done.status : status;
    } else if ((done.wr_id & receive_slots::id_bit) == 0) {
      completed_ = done.wr_id + 1;
    } else {
      arrived.push_back({slot, slots_.at(slot).first(done.byte_len).subspan(routing_header_bytes)});
    }
  });
  return status == IBV_WC_SUCCESS
             ? polled
             : fail(errc::link_lost, std::string{"RDMA datagrams: "} + ::ibv_wc_status_str(status));
}

result<> ud_queue::post_recycled() {
  return slots_.post_recycled([this](ibv_recv_wr* first, ibv_recv_wr** refused) {
    return ::ibv_post_recv(pair_.get(), first, refused);
  });
}

} // namespace weft::detail
