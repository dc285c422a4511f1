#include "transport/verbs/queue_pair.hpp"

#include <arpa/inet.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

constexpr std::uint64_t send_queue_id = ~std::uint64_t{0}; // A receive's id is its count.
constexpr int max_reads_in_flight = 4;

// Each try waits 4.096 µs * 2^16, about 270 ms. Not 7 retries: Soft-RoCE takes that for "forever".
constexpr std::uint8_t ack_timeout_exponent = 16;
constexpr std::uint8_t retries = 6;

result<> check(int status, std::string_view call) {
  return status == 0 ? result<>{} : fail_system(errc::transport_unavailable, call, status);
}

ibv_sge element(const_bytes range, const ibv_mr& region) noexcept {
  return {reinterpret_cast<std::uintptr_t>(range.data()), static_cast<std::uint32_t>(range.size()),
          region.lkey};
}

} // namespace

result<std::unique_ptr<queue_pair>> queue_pair::create(std::shared_ptr<device> owner,
                                                       const route& way, std::size_t log_bytes) {
  auto pair = std::make_unique<queue_pair>();
  pair->device_ = std::move(owner);
  pair->route_ = way;
  // Random, so that a late packet for an earlier queue pair of this number is not taken for new.
  pair->first_sequence_ = std::random_device{}() & rdma_address::max_queue_pair;

  auto initial = ibv_qp_attr{};
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = way.port;
  initial.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  auto made = pair->register_buffers(log_bytes)
                  .and_then([&] { return pair->create_queues(); })
                  .and_then([&] {
                    return pair->modify(initial, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                                     IBV_QP_ACCESS_FLAGS);
                  });
  while (made && pair->receives_posted_ < receive_slots) {
    made = pair->post_receive();
  }
  return made.map([&] { return std::move(pair); });
}

result<> queue_pair::register_buffers(std::size_t log_bytes) {
  constexpr auto slot_bytes = receive_slots * packet_bytes + send_slots * max_copied_bytes;
  slots_ = map_private(slot_bytes);
  log_ = map_private(log_bytes);
  return device_->register_memory({slots_.get(), slot_bytes}, IBV_ACCESS_LOCAL_WRITE)
      .and_then([&](registration region) {
        slots_region_ = std::move(region);
        // Writable, or the untouched pages would be pinned as the kernel's shared page of zeros.
        return device_->register_memory({log_.get(), log_bytes}, IBV_ACCESS_LOCAL_WRITE);
      })
      .map([&](registration region) { log_region_ = std::move(region); });
}

result<> queue_pair::create_queues() {
  channel_.reset(::ibv_create_comp_channel(device_->context()));
  if (!channel_ || ::fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) {
    return fail_system(errc::transport_unavailable, "ibv_create_comp_channel", errno);
  }
  completions_.reset(
      ::ibv_create_cq(device_->context(), send_slots + receive_slots, nullptr, channel_.get(), 0));
  if (!completions_) {
    return fail_system(errc::transport_unavailable, "ibv_create_cq", errno);
  }
  auto wanted = ibv_qp_init_attr{};
  wanted.send_cq = completions_.get();
  wanted.recv_cq = completions_.get();
  wanted.cap = {send_slots, receive_slots, 2, 1, 0};
  wanted.qp_type = IBV_QPT_RC;
  wanted.sq_sig_all = 1;
  pair_.reset(::ibv_create_qp(device_->protection_domain(), &wanted));
  return pair_ ? result<>{} : fail_system(errc::transport_unavailable, "ibv_create_qp", errno);
}

queue_pair_description queue_pair::describe() const {
  return {
      {route_.attributes.lid, route_.global_id, pair_->qp_num},
      first_sequence_,
      static_cast<std::uint8_t>(route_.attributes.active_mtu),
      static_cast<std::uint8_t>(std::min(device_->limits().max_qp_rd_atom, max_reads_in_flight)),
      route_.attributes.link_layer,
      device_->has_windows()};
}

result<> queue_pair::modify(ibv_qp_attr attributes, int mask) {
  return check(::ibv_modify_qp(pair_.get(), &attributes, mask), "ibv_modify_qp");
}

result<> queue_pair::connect(const queue_pair_description& peer) {
  const auto ours = describe();
  if (peer.link_layer != ours.link_layer) {
    return fail(errc::unreachable, "one RDMA port is InfiniBand and the other RoCE");
  }
  if (peer.mtu < IBV_MTU_256 || peer.reads_served == 0 ||
      std::max(peer.address.queue_pair, peer.first_sequence) > rdma_address::max_queue_pair) {
    return fail(errc::protocol_error, "the peer described its queue pair wrongly");
  }

  windows_agreed_ = ours.has_windows && peer.has_windows;

  auto receiving = ibv_qp_attr{};
  receiving.qp_state = IBV_QPS_RTR;
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(peer.mtu, ours.mtu));
  receiving.dest_qp_num = peer.address.queue_pair;
  receiving.rq_psn = peer.first_sequence;
  receiving.max_dest_rd_atomic = ours.reads_served;
  receiving.min_rnr_timer = 12;
  receiving.ah_attr.dlid = peer.address.lid;
  receiving.ah_attr.port_num = route_.port;
  if (ours.link_layer == IBV_LINK_LAYER_ETHERNET ||
      (route_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    receiving.ah_attr.is_global = 1;
    receiving.ah_attr.grh.dgid = std::bit_cast<ibv_gid>(peer.address.global_id);
    receiving.ah_attr.grh.sgid_index = route_.gid_index;
    receiving.ah_attr.grh.hop_limit = 64;
  }

  auto sending = ibv_qp_attr{};
  sending.qp_state = IBV_QPS_RTS;
  sending.timeout = ack_timeout_exponent;
  sending.retry_cnt = retries;
  sending.rnr_retry = 0; // Credit rules it out, so it would be a fault and should be loud.
  sending.sq_psn = first_sequence_;
  sending.max_rd_atomic = static_cast<std::uint8_t>(
      std::min<int>(peer.reads_served, device_->limits().max_qp_init_rd_atom));

  return modify(receiving, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                               IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
      .and_then([&] {
        return modify(sending, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                   IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
      })
      .map_error([&](const error& why) {
        return error{why.code(), "connecting to " + to_string(peer.address) + ": " + why.message()};
      });
}

bool queue_pair::in_log(const_bytes range) const noexcept {
  return std::greater_equal{}(range.data(), log_.get()) &&
         std::less{}(range.data(), log_.get() + log_region_->length);
}

std::byte* queue_pair::receive_slot(std::uint64_t count) const noexcept {
  return slots_.get() + count % receive_slots * packet_bytes;
}

result<> queue_pair::post_receive() {
  auto buffer = element({receive_slot(receives_posted_), packet_bytes}, *slots_region_);
  auto request = ibv_recv_wr{receives_posted_++, nullptr, &buffer, 1};
  ibv_recv_wr* refused = nullptr;
  return check(::ibv_post_recv(pair_.get(), &request, &refused), "ibv_post_recv");
}

result<> queue_pair::recycle() {
  ++credit_owed_;
  return post_receive();
}

result<> queue_pair::post(ibv_send_wr& request, posted_work work) {
  request.wr_id = send_queue_id;
  work_.at(posted_++ % send_slots) = work;
  ibv_send_wr* refused = nullptr;
  return check(::ibv_post_send(pair_.get(), &request, &refused), "ibv_post_send");
}

result<> queue_pair::send(packet_kind kind, const_bytes copied, const_bytes from_log,
                          std::uint64_t tag) {
  // A card reads a length of zero as 2 GiB, so an empty part gets no element.
  auto elements = std::array<ibv_sge, 2>{};
  std::size_t count = 0;
  if (!copied.empty()) {
    auto* slot =
        slots_.get() + receive_slots * packet_bytes + posted_ % send_slots * max_copied_bytes;
    elements.at(count++) = element({slot, copy_bytes(slot, copied)}, *slots_region_);
  }
  if (!from_log.empty()) {
    elements.at(count++) = element(from_log, *log_region_);
  }
  auto request = ibv_send_wr{};
  request.sg_list = elements.data();
  request.num_sge = static_cast<int>(count);
  request.opcode = IBV_WR_SEND_WITH_IMM;
  request.imm_data =
      htonl(static_cast<std::uint32_t>(kind) << 16U | std::exchange(credit_owed_, 0));
  --peer_credit_;
  return post(request, {event::type::sent, tag});
}

result<> queue_pair::send_invalidation(std::uint32_t key) {
  auto request = ibv_send_wr{};
  request.opcode = IBV_WR_SEND_WITH_INV;
  request.invalidate_rkey = key;
  --peer_credit_;
  return post(request, {});
}

result<> queue_pair::bind(ibv_mw& window, ibv_mr& region, const_bytes range) {
  auto request = ibv_send_wr{};
  request.opcode = IBV_WR_BIND_MW;
  request.bind_mw = {
      &window,
      ::ibv_inc_rkey(window.rkey),
      {&region, address_range::of(range).begin, range.size(), IBV_ACCESS_REMOTE_READ}};
  // The host keeps a type 2 window's key up to date.
  return post(request, {}).map([&] { window.rkey = request.bind_mw.rkey; });
}

result<> queue_pair::read(mutable_bytes into, const ibv_mr& region, std::uint64_t remote_address,
                          std::uint32_t key) {
  auto buffer = element(into, region);
  auto request = ibv_send_wr{};
  request.sg_list = &buffer;
  request.num_sge = 1;
  request.opcode = IBV_WR_RDMA_READ;
  request.wr.rdma = {remote_address, key};
  return post(request, {event::type::read, 0});
}

result<> queue_pair::return_credit() {
  const bool due = credit_owed_ >= receive_slots / 2 && peer_credit_ != 0 && can_read();
  return due ? send(packet_kind::credit, {}) : result<>{};
}

result<std::optional<queue_pair::event>> queue_pair::next_event() {
  auto completion = ibv_wc{};
  const int count = ::ibv_poll_cq(completions_.get(), 1, &completion);
  if (count == 0) {
    return std::nullopt;
  }
  if (count < 0 || completion.status != IBV_WC_SUCCESS) {
    return fail(errc::link_lost,
                std::string{"RDMA: "} +
                    (count < 0 ? "ibv_poll_cq failed" : ::ibv_wc_status_str(completion.status)));
  }
  if (completion.wr_id == send_queue_id) {
    const auto work = work_.at(completed_++ % send_slots);
    return event{.what = work.what, .tag = work.tag};
  }
  // Soft-RoCE passes on the kernel's bit for an invalidation, which is the library's for a
  // checksum.
  if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0 &&
      (completion.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)) != 0) {
    return event{.what = event::type::received,
                 .kind = packet_kind::read_done,
                 .invalidated = completion.invalidated_rkey};
  }
  const std::uint32_t immediate = ntohl(completion.imm_data);
  peer_credit_ += immediate & 0xffffU;
  if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0 || peer_credit_ > receive_slots) {
    return fail(errc::protocol_error, "the peer broke the protocol with credit that it never had");
  }
  return event{event::type::received,
               static_cast<packet_kind>(immediate >> 16U),
               {receive_slot(completion.wr_id), completion.byte_len}};
}

result<> queue_pair::arm() {
  return check(::ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
}

void queue_pair::acknowledge() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (::ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
    ::ibv_ack_cq_events(queue, 1); // At once: ibv_destroy_cq waits for every event's.
  }
}

} // namespace weft::detail
