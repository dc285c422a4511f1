#include "support/strict_verbs.hpp"

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "support/card.hpp"

namespace weft::test::strict_verbs {
namespace {

struct receive_account {
  std::size_t size = 0;
  std::size_t posted = 0;
};

struct send_account {
  std::uint64_t id;
  std::size_t bytes_through; ///< Of all the queue pair's sends up to this one.
};

struct pair_account {
  ibv_qp* pair;
  ibv_qp_cap sizes;
  const void* receive_queue; ///< The shared one, or else the queue pair.
  std::deque<send_account> sends{};
  std::size_t bytes_posted = 0;
  std::size_t bytes_completed = 0;
};

/// Everything here is under its mutex.
struct books {
  ~books() {
    for (const auto& each : violations) {
      std::cerr << "error: a card would not have forgiven this: " << each << '\n';
    }
    if (!violations.empty()) {
      std::_Exit(1);
    }
  }

  void require(bool rule, const char* otherwise) {
    if (!rule) {
      violations.emplace(otherwise);
    }
  }

  pair_account& of(const ibv_qp& pair) { return pairs.at(pair.send_cq).at(pair.qp_num); }

  void check_room(const ibv_cq* queue) {
    std::size_t outstanding = 0;
    const void* counted = nullptr;
    for (const auto& [number, each] : pairs[queue]) {
      const bool is_new = std::exchange(counted, each.receive_queue) != each.receive_queue;
      outstanding += each.sends.size() + (is_new ? receives[each.receive_queue].posted : 0);
    }
    require(outstanding <= entries[queue], "a completion queue could overrun");
  }

  void check_request(pair_account& account, ibv_send_wr& request) {
    std::size_t length = 0;
    for (const auto& each : std::span{request.sg_list, static_cast<std::size_t>(request.num_sge)}) {
      require(each.length != 0, "an empty scatter element");
      length += each.length;
    }
    const bool is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
    const auto& port = ports.at(account.pair->context);
    require(std::cmp_less_equal(request.num_sge, account.sizes.max_send_sge), "too many elements");
    require(!is_inline || length <= account.sizes.max_inline_data, "too much inline data");
    require(
        length <= (account.pair->qp_type == IBV_QPT_UD ? 128U << port.active_mtu : port.max_msg_sz),
        "an oversize message");
    account.sends.push_back({request.wr_id, account.bytes_posted += length});
    require(account.sends.size() <= account.sizes.max_send_wr, "a send queue was over-posted");
    if ((request.opcode == IBV_WR_RDMA_READ || request.opcode == IBV_WR_RDMA_WRITE) &&
        std::exchange(spoiling, false)) {
      request.wr.rdma.rkey ^= 0x55U;
    }
    totals.most_sends_outstanding = std::max(totals.most_sends_outstanding, account.sends.size());
    totals.most_bytes_outstanding =
        std::max(totals.most_bytes_outstanding, account.bytes_posted - account.bytes_completed);
    ++totals.requests;
    totals.signalled += (request.send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
    totals.inlined += is_inline ? 1 : 0;
  }

  void count_receives(const void* queue, const ibv_recv_wr* first) {
    auto& account = receives[queue];
    for (; first != nullptr; first = first->next) {
      require(++account.posted <= account.size, "a receive queue was over-posted");
    }
  }

  void count_completion(const ibv_cq* queue, const ibv_wc& done) {
    require(done.status != IBV_WC_RNR_RETRY_EXC_ERR, "a send found no receive posted");
    const auto found = pairs[queue].find(done.qp_num);
    auto none = std::deque<send_account>{};
    auto& sends = found != pairs[queue].end() ? found->second.sends : none;
    // After an error the opcode means nothing, so sends and receives are told apart by their ids.
    if (const auto last = std::ranges::find(sends, done.wr_id, &send_account::id);
        last != sends.end()) {
      found->second.bytes_completed = last->bytes_through;
      sends.erase(sends.begin(), last + 1);
    } else if (done.wr_id >> 63U != 0) {
      --receives[receive_queue_of[queue]].posted;
    }
  }

  std::mutex mutex;
  std::map<const ibv_context*, ibv_context_ops> real;
  std::map<const ibv_context*, ibv_port_attr> ports;
  std::map<const ibv_cq*, std::size_t> entries;
  std::map<const ibv_cq*, std::map<std::uint32_t, pair_account>> pairs;
  std::map<const ibv_cq*, const void*> receive_queue_of;
  std::map<const void*, receive_account> receives;
  std::set<std::string> violations;
  census totals;
  bool spoiling = false;
} ledger;

int post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  auto lock = std::unique_lock{ledger.mutex};
  ++ledger.totals.posts;
  for (auto* each = first; each != nullptr; each = each->next) {
    ledger.check_request(ledger.of(*pair), *each);
  }
  ledger.check_room(pair->send_cq);
  const auto call = ledger.real.at(pair->context).post_send;
  lock.unlock();
  return call(pair, first, refused);
}

int post_recv(ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const auto lock = std::scoped_lock{ledger.mutex};
  ledger.count_receives(pair, first);
  return ledger.real.at(pair->context).post_recv(pair, first, refused);
}

int post_srq_recv(ibv_srq* queue, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const auto lock = std::scoped_lock{ledger.mutex};
  ledger.count_receives(queue, first);
  return ledger.real.at(queue->context).post_srq_recv(queue, first, refused);
}

int poll_cq(ibv_cq* queue, int room, ibv_wc* batch) {
  const auto lock = std::scoped_lock{ledger.mutex};
  const int count = ledger.real.at(queue->context).poll_cq(queue, room, batch);
  for (const auto& each : std::span{batch, static_cast<std::size_t>(std::max(count, 0))}) {
    ledger.count_completion(queue, each);
  }
  return count;
}

} // namespace

std::vector<std::string> take_violations() {
  const auto lock = std::scoped_lock{ledger.mutex};
  const auto taken = std::exchange(ledger.violations, {});
  return {taken.begin(), taken.end()};
}

void spoil_next_key() {
  const auto lock = std::scoped_lock{ledger.mutex};
  ledger.spoiling = true;
}

census take_census() {
  const auto lock = std::scoped_lock{ledger.mutex};
  auto now = ledger.totals;
  for (const auto& [queue, members] : ledger.pairs) {
    for (const auto& [number, each] : members) {
      ++(each.pair->qp_type == IBV_QPT_UD ? now.datagram_pairs : now.connected_pairs);
    }
    now.receives_posted +=
        members.empty() ? 0 : ledger.receives[ledger.receive_queue_of[queue]].posted;
  }
  return now;
}

// The linker puts these in place of libibverbs's. The calls of the data path go through a table.
extern "C" {

ibv_context* __wrap_ibv_open_device(ibv_device* device) {
  auto* context = card::open_device(device);
  if (context != nullptr) {
    const auto lock = std::scoped_lock{ledger.mutex};
    ledger.real[context] = context->ops;
    ::ibv_query_port(context, 1, &ledger.ports[context]);
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    context->ops.poll_cq = poll_cq;
  }
  return context;
}

ibv_cq* __wrap_ibv_create_cq(ibv_context* context, int entries, void* owner,
                             ibv_comp_channel* channel, int vector) {
  auto* made = card::create_cq(context, entries, owner, channel, vector);
  const auto lock = std::scoped_lock{ledger.mutex};
  ledger.entries[made] = static_cast<std::size_t>(entries);
  return made;
}

ibv_srq* __wrap_ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const auto size = wanted->attr.max_wr;
  auto* made = card::create_srq(domain, wanted);
  const auto lock = std::scoped_lock{ledger.mutex};
  ledger.receives[made] = {size};
  return made;
}

ibv_qp* __wrap_ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  auto sizes = wanted->cap;
  auto* made = card::create_qp(domain, wanted);
  if (made != nullptr) {
    const auto lock = std::scoped_lock{ledger.mutex};
    sizes.max_inline_data = wanted->cap.max_inline_data;
    const void* receive_queue = made->srq;
    if (receive_queue == nullptr) {
      receive_queue = made;
      ledger.receives[made] = {sizes.max_recv_wr};
    }
    ledger.receive_queue_of[made->recv_cq] = receive_queue;
    ledger.pairs[made->send_cq].emplace(made->qp_num, pair_account{made, sizes, receive_queue});
  }
  return made;
}

int __wrap_ibv_destroy_qp(ibv_qp* pair) {
  {
    const auto lock = std::scoped_lock{ledger.mutex};
    ledger.pairs[pair->send_cq].erase(pair->qp_num);
  }
  return card::destroy_qp(pair);
}

} // extern "C"

} // namespace weft::test::strict_verbs
