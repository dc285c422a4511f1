#include "support/card.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

extern "C" {
decltype(ibv_get_device_list) __real_ibv_get_device_list;
decltype(ibv_is_fork_initialized) __real_ibv_is_fork_initialized;
decltype(ibv_open_device) __real_ibv_open_device;
decltype(ibv_query_device) __real_ibv_query_device;
decltype(_ibv_query_gid_table) __real__ibv_query_gid_table;
decltype(ibv_create_cq) __real_ibv_create_cq;
decltype(ibv_create_srq) __real_ibv_create_srq;
decltype(ibv_create_qp) __real_ibv_create_qp;
decltype(ibv_modify_qp) __real_ibv_modify_qp;
decltype(ibv_destroy_qp) __real_ibv_destroy_qp;
decltype(ibv_create_ah) __real_ibv_create_ah;
decltype(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2;
decltype(ibv_dereg_mr) __real_ibv_dereg_mr;
}

namespace weft::test::card {
namespace {

struct opened_device {
  ibv_gid_entry address{}; ///< Its real IPv4 one.
  std::uint16_t serial = 0;
  int completion_vectors = 1;
  decltype(verbs_context::query_port) query_port = nullptr;
  decltype(ibv_context_ops::alloc_mw) alloc_mw = nullptr;
  decltype(ibv_context_ops::dealloc_mw) dealloc_mw = nullptr;
};

struct pinned_queue {
  std::vector<std::byte> memory;
  ibv_mr* pin;
};

/// Everything here is under its mutex. It is never destroyed, since threads of weft's may outlast
/// main.
struct card_state {
  std::mutex mutex;
  std::shared_ptr<const profile> current = std::make_shared<profile>(under_test());
  requests log;
  bool is_logging = false; ///< Only within an acting_as, so that other tests' heaps do not grow.
  std::optional<bool> may_destroy_after_removal;
  std::map<const ibv_context*, opened_device> devices;
  std::uint16_t openings = 0;
  std::map<const ibv_qp*, pinned_queue> pinned;
};

card_state& only_state() {
  static auto* const only = new card_state;
  return *only;
}

template <class Use>
auto with_state(const Use& use) {
  const auto lock = std::scoped_lock{only_state().mutex};
  return use(only_state());
}

template <class Entry>
void log(std::vector<Entry> requests::*list, const std::type_identity_t<Entry>& entry) {
  with_state([&](card_state& state) {
    if (state.is_logging) {
      (state.log.*list).push_back(entry);
    }
  });
}

std::shared_ptr<const profile> acting() {
  return with_state([](card_state& state) { return state.current; });
}

/// Takes as long as the firmware would.
std::shared_ptr<const profile> command() {
  auto card =
      with_state([](card_state& state) { return ++state.log.control_calls, state.current; });
  std::this_thread::sleep_for(card->control_time);
  return card;
}

opened_device device_of(const ibv_context* context) {
  return with_state([&](card_state& state) { return state.devices.at(context); });
}

std::nullptr_t refuse(int number) {
  errno = number;
  return nullptr;
}

bool has_ipv4(const ibv_gid_entry& entry) {
  return entry.gid.raw[0] == 0 && entry.gid.raw[10] == 0xff;
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* found, std::size_t size) {
  const auto card = command();
  const auto device = device_of(context);
  const int status = device.query_port(context, port, found, size);
  found->state = card->state.value_or(found->state);
  found->lid = card->ethernet_lid;
  if (card->speed != 0) {
    found->active_speed = card->speed;
    found->active_width = 2;
  }
  if (card->is_infiniband) { // The LID is the end of the real address, and so leads back to it.
    found->link_layer = IBV_LINK_LAYER_INFINIBAND;
    found->flags = 0;
    found->lid =
        static_cast<std::uint16_t>(device.address.gid.raw[14] << 8U | device.address.gid.raw[15]);
    found->pkey_tbl_len = static_cast<std::uint16_t>(card->partitions.size());
  }
  return status;
}

/// Turns an InfiniBand path into Soft-RoCE's. False if it leads to another fabric.
bool take_path(const profile& card, const ibv_context* context, ibv_ah_attr& path) {
  log(&requests::paths, path);
  if (card.resolve_neighbour) {
    card.resolve_neighbour();
  }
  if (!card.is_infiniband) {
    return true;
  }
  const auto own = device_of(context).address;
  const bool is_reachable = path.dlid >> 8U == own.gid.raw[14];
  path.is_global = 1;
  path.grh = {own.gid, 0, static_cast<std::uint8_t>(own.gid_index), 64, 0};
  path.grh.dgid.raw[15] = is_reachable ? static_cast<std::uint8_t>(path.dlid) : own.gid.raw[15];
  path.dlid = 0;
  return is_reachable;
}

} // namespace

acting_as::acting_as(const profile& wanted) {
  with_state([&](card_state& state) {
    state.current = std::make_shared<profile>(wanted);
    state.log = {};
    state.is_logging = true;
  });
}

acting_as::~acting_as() {
  with_state([](card_state& state) {
    state.current = std::make_shared<profile>(under_test());
    state.is_logging = false;
  });
}

requests asked() {
  return with_state([](card_state& state) {
    state.log.may_destroy_after_removal = state.may_destroy_after_removal.value_or(false);
    return state.log;
  });
}

ibv_context* open_device(ibv_device* device) {
  const auto card = command();
  auto* context = __real_ibv_open_device(device);
  if (context == nullptr) {
    return nullptr;
  }
  auto opened =
      opened_device{.completion_vectors = context->num_comp_vectors,
                    .query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port),
                    .alloc_mw = context->ops.alloc_mw,
                    .dealloc_mw = context->ops.dealloc_mw};
  auto table = std::array<ibv_gid_entry, 16>{};
  __real__ibv_query_gid_table(context, table.data(), table.size(), 0, sizeof table[0]);
  if (const auto* found = std::ranges::find_if(table, has_ipv4); found != table.end()) {
    opened.address = *found;
  }
  context->num_comp_vectors = std::max(context->num_comp_vectors, card->completion_vectors);
  context->ops.alloc_mw = [](ibv_pd* domain, ibv_mw_type type) -> ibv_mw* {
    return command()->windows == profile::windows_are::real
               ? device_of(domain->context).alloc_mw(domain, type)
               : refuse(EOPNOTSUPP);
  };
  context->ops.dealloc_mw = [](ibv_mw* window) {
    command();
    return device_of(window->context).dealloc_mw(window);
  };
  with_state([&](card_state& state) {
    opened.serial = ++state.openings;
    state.devices[context] = opened;
  });
  return context;
}

ibv_cq* create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                  int vector) {
  command();
  log(&requests::completion_vectors, vector);
  return __real_ibv_create_cq(context, entries, owner, channel,
                              vector % device_of(context).completion_vectors);
}

ibv_srq* create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  return command()->has_srq ? __real_ibv_create_srq(domain, wanted) : refuse(EOPNOTSUPP);
}

ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const auto card = command();
  if (wanted->cap.max_inline_data > card->max_inline_bytes ||
      std::cmp_greater(wanted->cap.max_send_sge, card->max_elements)) {
    return refuse(EINVAL);
  }
  if (const int number = card->refuse_queue_pair ? card->refuse_queue_pair() : 0; number != 0) {
    return refuse(number);
  }
  auto queue = pinned_queue{};
  if (card->pins_queues) { // A real registration, so that the kernel holds it to the memlock limit.
    constexpr std::size_t request_bytes = 128;
    queue.memory.resize(request_bytes * (wanted->cap.max_send_wr + wanted->cap.max_recv_wr));
    queue.pin = __real_ibv_reg_mr_iova2(domain, queue.memory.data(), queue.memory.size(),
                                        reinterpret_cast<std::uintptr_t>(queue.memory.data()), 0);
    if (queue.pin == nullptr) {
      return nullptr;
    }
  }
  auto* made = __real_ibv_create_qp(domain, wanted);
  wanted->cap.max_inline_data = std::min(wanted->cap.max_inline_data, card->max_inline_bytes);
  log(&requests::queue_pairs, domain);
  with_state([&](card_state& state) { state.pinned[made] = std::move(queue); });
  return made;
}

int destroy_qp(ibv_qp* pair) {
  command();
  const auto queue = with_state([&](card_state& state) { return state.pinned.extract(pair); });
  if (queue && queue.mapped().pin != nullptr) {
    __real_ibv_dereg_mr(queue.mapped().pin);
  }
  return __real_ibv_destroy_qp(pair);
}

// The linker puts these in place of libibverbs's.
extern "C" {

ibv_device** __wrap_ibv_get_device_list(int* count) {
  const bool allowed =
      std::getenv("RDMAV_ALLOW_DISASSOC_DESTROY") != nullptr; // NOLINT(concurrency-*)
  auto** list = __real_ibv_get_device_list(count);
  if (const auto card = acting(); card->hides_last_device && card->hides_last_device()) {
    const auto all = std::span{list, static_cast<std::size_t>((*count)--)};
    std::ranges::sort(all, {}, [](const ibv_device* each) { return std::string_view{each->name}; });
  }
  with_state([&](card_state& state) {
    state.may_destroy_after_removal = state.may_destroy_after_removal.value_or(allowed);
    for (auto** each = list; each != nullptr && *each != nullptr; ++each) {
      if ((*each)->transport_type != state.current->protocol) {
        (*each)->transport_type = state.current->protocol;
      }
    }
  });
  return list;
}

ibv_fork_status __wrap_ibv_is_fork_initialized() {
  return acting()->kernel_copies_at_fork ? __real_ibv_is_fork_initialized() : IBV_FORK_DISABLED;
}

int __wrap_ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  const auto card = command();
  const int status = __real_ibv_query_device(context, limits);
  limits->max_sge = std::min(limits->max_sge, card->max_elements);
  if (card->windows == profile::windows_are::absent) {
    limits->device_cap_flags &=
        ~unsigned{IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B};
  }
  if (!card->has_srq) {
    limits->max_srq = limits->max_srq_wr = limits->max_srq_sge = 0;
  }
  limits->atomic_cap = card->has_atomics ? limits->atomic_cap : IBV_ATOMIC_NONE;
  return status;
}

ssize_t __wrap__ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t room,
                                    std::uint32_t flags, std::size_t entry_size) {
  const auto card = command();
  if (card->is_infiniband) {
    const auto device = device_of(context);
    entries[0] = {device.address.gid, 0, 1, IBV_GID_TYPE_IB, 0};
    entries[0].gid.raw[0] = 0xfe;
    entries[0].gid.raw[1] = 0x80;
    std::memcpy(&entries[0].gid.raw[8], &device.serial, 2); // Each opening is another host's card.
    return 1;
  }
  const auto count = __real__ibv_query_gid_table(context, entries, room, flags, entry_size);
  if (!card->has_container || count <= 0) {
    return count;
  }
  entries[count] = device_of(context).address;
  entries[count].gid_index = 200;
  entries[count].gid.raw[15] = 77;
  std::rotate(entries, entries + count, entries + count + 1);
  return count + 1;
}

int __wrap_ibv_query_pkey(ibv_context* /*context*/, std::uint8_t /*port*/, int index, __be16* key) {
  *key = htons(acting()->partitions.at(static_cast<std::size_t>(index))); // The kernel has a copy.
  return 0;
}

int __wrap_ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* given, int mask) {
  const auto card = command();
  auto wanted = *given;
  if ((mask & IBV_QP_PKEY_INDEX) != 0) {
    log(&requests::partitions, wanted.pkey_index);
    wanted.pkey_index = 0;
  }
  if ((mask & IBV_QP_ACCESS_FLAGS) != 0 && card->ignores_access_flags) {
    wanted.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  }
  if ((mask & IBV_QP_AV) != 0 && !take_path(*card, pair->context, wanted.ah_attr)) {
    wanted.dest_qp_num = 0xff'fffe; // Nobody has it, so every packet is lost.
  }
  if ((mask & IBV_QP_TIMEOUT) != 0) {
    log(&requests::made_ready, wanted);
  }
  return __real_ibv_modify_qp(pair, &wanted, mask);
}

ibv_ah* __wrap_ibv_create_ah(ibv_pd* domain, ibv_ah_attr* given) {
  auto path = *given;
  return take_path(*command(), domain->context, path) ? __real_ibv_create_ah(domain, &path)
                                                      : refuse(EHOSTUNREACH);
}

ibv_mr* __wrap_ibv_reg_mr_iova2(ibv_pd* domain, void* start, std::size_t size,
                                std::uint64_t address, unsigned access) {
  const auto card = command();
  const auto bytes = std::span{static_cast<const std::byte*>(start), size};
  if (const int number = card->refuse_pin ? card->refuse_pin(bytes) : 0; number != 0) {
    return refuse(number);
  }
  auto* made = __real_ibv_reg_mr_iova2(domain, start, size, address, access);
  if (made != nullptr) {
    log(&requests::registrations, {bytes, access, domain});
  }
  return made;
}

int __wrap_ibv_dereg_mr(ibv_mr* region) {
  command();
  return __real_ibv_dereg_mr(region);
}

} // extern "C"

} // namespace weft::test::card
