#include "transport/verbs/queue_pair.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <random>

#include <fmt/core.h>

namespace weft::detail {
namespace {

constexpr std::uint32_t send_slots = queue_group::send_slots;
constexpr std::uint64_t signal_interval = 16;
constexpr int max_reads_in_flight = 16;
constexpr std::uint8_t retry_for_ever = 7;

/// A card waits 4.096 µs times 2 to the power of this.
std::uint8_t timeout_exponent(duration timeout) noexcept {
  const auto units = static_cast<std::uint64_t>((timeout.count() + 4095) / 4096);
  return static_cast<std::uint8_t>(std::bit_width(std::max<std::uint64_t>(units, 2) - 1));
}

result<> modify(ibv_qp& pair, ibv_qp_attr attributes, int mask) {
  return check_verb(::ibv_modify_qp(&pair, &attributes, mask), "ibv_modify_qp");
}

} // namespace

queue_pair::queue_pair(std::shared_ptr<queue_group> group, const route& way,
                       std::shared_ptr<void> loan)
    : group_{std::move(group)},
      loan_{std::move(loan)},
      route_{way},
      // Random, so that a late packet for an earlier queue pair of this number is not taken for
      // new.
      first_sequence_{std::random_device{}() & rdma_address::max_queue_pair} {}

result<std::unique_ptr<queue_pair>> queue_pair::create(std::shared_ptr<queue_group> group,
                                                       const route& way,
                                                       std::shared_ptr<void> loan) {
  auto made = std::make_unique<queue_pair>(std::move(group), way, std::move(loan));
  const auto& owner = made->owner();
  auto wanted = ibv_qp_init_attr{};
  wanted.send_cq = wanted.recv_cq = made->group_->completions().get();
  wanted.srq = made->group_->receive_queue();
  wanted.cap = {send_slots, 0, 2, 0, 0};
  if (wanted.srq == nullptr) {
    wanted.cap.max_recv_wr = made->group_->receives();
    wanted.cap.max_recv_sge = 1;
  }
  wanted.qp_type = IBV_QPT_RC;
  const auto created = owner.create_queue_pair(wanted, made->group_->domain());
  if (!created) {
    return failure{created.error()};
  }
  made->pair_.reset(*created, [group = made->group_](ibv_qp* pair) { ::ibv_destroy_qp(pair); });
  made->inline_bytes_ = wanted.cap.max_inline_data;
  made->group_->join(*made->pair_, *made);

  auto initial = ibv_qp_attr{};
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = way.port;
  initial.pkey_index = way.partition_index;
  if (made->group_->domain() == protection::shared) {
    initial.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    initial.qp_access_flags |=
        owner.limits().atomic_cap != IBV_ATOMIC_NONE ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0U;
  }
  return modify(*made->pair_, initial,
                IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
      .and_then([&] { return made->group_->post_recycled(); })
      .map([&] { return std::move(made); });
}

result<mapping> queue_pair::provide_log(std::size_t log_bytes) {
  if (log_region_) {
    return log_;
  }
  const auto size = log_bytes + send_slots * staging_bytes;
  log_ = map_private(size);
  return owner()
      .register_memory({log_.get(), size}, IBV_ACCESS_LOCAL_WRITE, group_->domain())
      .map([&](registration made) {
        log_region_ = std::move(made);
        return log_;
      });
}

result<ibv_sge> queue_pair::keep_token(const secret& token) {
  token_ = map_private(sizeof token);
  store(token_.get(), token);
  const auto bytes = const_bytes{token_.get(), sizeof token};
  return owner().register_memory(bytes, 0, group_->domain()).map([&](registration made) {
    token_region_ = std::move(made);
    return element_of(bytes, *token_region_);
  });
}

mutable_bytes queue_pair::staging() const noexcept {
  return {log_.get() + log_region_->length - (added_ % send_slots + 1) * staging_bytes,
          staging_bytes};
}

queue_pair_description queue_pair::describe() const {
  const auto& zeros = group_->zeros();
  return {{route_.attributes.lid, route_.global_id, pair_->qp_num},
          first_sequence_,
          static_cast<std::uint8_t>(route_.attributes.active_mtu),
          static_cast<std::uint8_t>(std::min(owner().limits().max_qp_rd_atom, max_reads_in_flight)),
          route_.attributes.link_layer,
          {reinterpret_cast<std::uintptr_t>(zeros.addr), zeros.rkey}};
}

result<std::function<result<>()>> queue_pair::prepare_to_connect(
    const queue_pair_description& peer) {
  const auto ours = describe();
  if (peer.link_layer != ours.link_layer) {
    return fail(errc::unreachable, "one RDMA port is InfiniBand and the other RoCE");
  }
  if (peer.mtu < IBV_MTU_256 || peer.reads_served == 0 ||
      std::max(peer.address.queue_pair, peer.first_sequence) > rdma_address::max_queue_pair) {
    return fail(errc::protocol_error, "the peer described its queue pair wrongly");
  }
  peer_zeros_ = peer.zeros;
  connected_ = true;

  auto receiving = ibv_qp_attr{};
  receiving.qp_state = IBV_QPS_RTR;
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(peer.mtu, ours.mtu));
  receiving.dest_qp_num = peer.address.queue_pair;
  receiving.rq_psn = peer.first_sequence;
  receiving.max_dest_rd_atomic = ours.reads_served;
  receiving.min_rnr_timer = 12;
  receiving.ah_attr = route_.address_vector(peer.address);

  auto sending = ibv_qp_attr{};
  sending.qp_state = IBV_QPS_RTS;
  sending.timeout = timeout_exponent(owner().options().retry_timeout);
  sending.retry_cnt = static_cast<std::uint8_t>(owner().options().retry_count);
  sending.rnr_retry = retry_for_ever; // See queue_group::leave. `link_timeout` is the limit.
  sending.sq_psn = first_sequence_;
  sending.max_rd_atomic = static_cast<std::uint8_t>(
      std::min<int>(peer.reads_served, owner().limits().max_qp_init_rd_atom));

  return [pair = pair_, receiving, sending, where = peer.address] {
    return modify(*pair, receiving,
                  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
        .and_then([&] {
          return modify(*pair, sending,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
        })
        .map_error([&](const error& why) {
          return error{why.code(), "connecting to " + to_string(where) + ": " + why.message()};
        });
  };
}

ibv_send_wr& queue_pair::add(ibv_wr_opcode opcode, std::span<const ibv_sge> parts, work purpose) {
  auto& [request, elements] = chain_.emplace_back();
  for (std::size_t index = 0; index < elements.size(); ++index) {
    elements[index] = index < parts.size() ? parts[index] : ibv_sge{};
  }
  request.wr_id = added_;
  request.num_sge = static_cast<int>(parts.size());
  request.opcode = opcode;
  work_[added_++ % send_slots] = purpose;
  if (purpose.whose != work::owner::nobody || added_ - signalled_ == signal_interval) {
    request.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = added_;
  }
  if ((opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE) &&
      elements[0].length + elements[1].length <= inline_bytes_) {
    request.send_flags |= IBV_SEND_INLINE;
  }
  return request;
}

void queue_pair::send(std::span<const ibv_sge> parts, std::uint32_t immediate, work purpose) {
  add(IBV_WR_SEND_WITH_IMM, parts, purpose).imm_data = htonl(immediate);
}

void queue_pair::read(const ibv_sge& into, remote_place source, work purpose) {
  add(IBV_WR_RDMA_READ, {&into, 1}, purpose).wr.rdma = {source.address, source.key};
}

void queue_pair::write(const ibv_sge& from, remote_place target, bool pushed, work purpose) {
  add(IBV_WR_RDMA_WRITE, {&from, 1}, pushed ? work{} : purpose).wr.rdma = {target.address,
                                                                           target.key};
  if (pushed) {
    const auto& zeros = group_->zeros();
    read(element_of({static_cast<const std::byte*>(zeros.addr), 8}, zeros), peer_zeros_, purpose);
  }
}

void queue_pair::atomic(const ibv_sge& found, remote_place target, std::uint64_t operand,
                        std::optional<std::uint64_t> expected, work purpose) {
  add(expected ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD, {&found, 1}, purpose)
      .wr.atomic = {target.address, expected.value_or(operand), operand, target.key};
}

std::uint32_t queue_pair::bind(ibv_mw& window, ibv_mr& region, const_bytes range, unsigned access,
                               work purpose) {
  const auto key = ::ibv_inc_rkey(window.rkey);
  add(IBV_WR_BIND_MW, {}, purpose).bind_mw = {
      &window, key, {&region, address_range::of(range).begin, range.size(), access}};
  return key;
}

void queue_pair::invalidate(std::uint32_t key, work purpose) {
  add(IBV_WR_LOCAL_INV, {}, purpose).invalidate_rkey = key;
}

result<> queue_pair::post_chain() {
  const int status = post_together(*pair_, chain_);
  for (const auto& [request, elements] : chain_) {
    if (request.opcode == IBV_WR_BIND_MW) {
      request.bind_mw.mw->rkey = request.bind_mw.rkey; // The host keeps a type 2 window's key.
    }
  }
  chain_.clear();
  group_->completions().channel().expect_input();
  return check_verb(status, "ibv_post_send", errc::link_lost);
}

void queue_pair::take(const ibv_wc& done) {
  const bool is_receive = (done.wr_id & receive_slots::id_bit) != 0;
  const bool good = done.status == IBV_WC_SUCCESS;
  if (good && !is_receive) {
    finished_.push(done.wr_id);
  } else if (good && (done.wc_flags & IBV_WC_WITH_IMM) != 0) {
    received_.push({static_cast<std::uint32_t>(done.wr_id), done.byte_len, ntohl(done.imm_data)});
  } else {
    if (is_receive) {
      group_->slots().recycle(static_cast<std::uint32_t>(done.wr_id));
    } else if (done.status == IBV_WC_REM_ACCESS_ERR && !refused_) {
      // An unsignalled write has its purpose in the read that pushes it.
      const auto failed = work_[done.wr_id % send_slots];
      refused_ =
          failed.whose == work::owner::nobody ? work_[(done.wr_id + 1) % send_slots] : failed;
    }
    fail_with(good ? "a packet without its immediate value" : ::ibv_wc_status_str(done.status));
  }
  note_news();
}

[[gnu::noinline]] void queue_pair::fail_with(std::string_view why) {
  if (!fault_) {
    fault_ = {errc::link_lost, fmt::format("RDMA on {}: {}", owner().port_name(route_.port), why)};
    note_news();
  }
}

void queue_pair::note_news() {
  if (!stopped_ && !std::exchange(wake_due_, true)) {
    group_->wake_later(pair_->qp_num);
  }
}

void queue_pair::wake() {
  wake_due_ = false;
  if (listener_ != nullptr && !stopped_) {
    listener_->on_ready();
  }
}

void queue_pair::collect_all() noexcept {
  while (group_->collect().value_or(false)) {
  }
}

void queue_pair::stop() noexcept {
  if (!pair_ || std::exchange(stopped_, true)) {
    return;
  }
  chain_.clear();
  if (pair_.use_count() != 1) {
    return; // Another thread is connecting it, and destroys it then. It has had no work.
  }
  auto state = ibv_qp_attr{};
  state.qp_state = IBV_QPS_ERR;
  std::ignore = modify(*pair_, state, IBV_QP_STATE);
  // Not on to RESET: Soft-RoCE does that without waiting for a packet that it is receiving.
  collect_all(); // Before a card discards these, and so their receives, with the queue pair.
}

void queue_pair::destroy() noexcept {
  if (!pair_) {
    return;
  }
  stop();
  const auto number = pair_->qp_num;
  group_->stop_posting_to_member();
  pair_.reset();
  collect_all(); // Nothing may be left for the next queue pair of this number, or of this SRQ
                 // share.
  while (const auto unread = next_received()) {
    group_->slots().recycle(unread->slot);
  }
  std::ignore = group_->post_recycled();
  group_->leave(number, connected_);
  group_->completions().channel().expect_input(); // Other members may have been handed some.
}

} // namespace weft::detail
