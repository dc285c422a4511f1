#include "endpoint.hpp"

#include <algorithm>
#include <cstring>

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include "event_queue.hpp"
#include "hints.hpp"
#include "operations.hpp"

namespace weft::libfabric {
namespace {

fi_ops_collective* collective_ops() noexcept {
  static auto ops = fi_ops_collective{sizeof(fi_ops_collective),
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported};
  return &ops;
}

std::uint64_t order_of(const fi_info& info) noexcept {
  return (info.tx_attr != nullptr ? info.tx_attr->msg_order : 0) |
         (info.rx_attr != nullptr ? info.rx_attr->msg_order : 0);
}

/// The address of the domain stands in for a wildcard, since a name has to be one that peers can
/// dial.
std::optional<socket_address> place_in(const domain& parent, const void* bytes, std::size_t size) {
  const auto given = socket_address::from(bytes, size);
  if (!given || given->format() != parent.address().format()) {
    return std::nullopt;
  }
  return given->is_wildcard() ? parent.address().with_port(given->port()) : given;
}

} // namespace

int endpoint::open(fid_domain* parent, fi_info* info, fid_ep** opened, void* context) {
  auto& owner = owner_of<domain>(parent);
  if (info == nullptr) {
    return -FI_EINVAL;
  }
  auto asked = *info;
  asked.domain_attr = nullptr; // Those were settled when the domain was opened.
  const auto where = info->src_addr != nullptr ? place_in(owner, info->src_addr, info->src_addrlen)
                                               : owner.address();
  if (!where || !can_satisfy(owner.api_version(), asked)) {
    return -FI_EINVAL;
  }
  *opened = &(new endpoint{owner, *info, *where, context})->facade_.seen;
  return 0;
}

endpoint::endpoint(domain& parent, const fi_info& info, socket_address where, void* context)
    : facade_{*this, FI_CLASS_EP, context},
      domain_{parent},
      where_{where},
      caps_{info.caps != 0 ? implied_caps(info.caps) : all_caps},
      transmit_flags_{info.tx_attr != nullptr ? info.tx_attr->op_flags : 0},
      receive_flags_{info.rx_attr != nullptr ? info.rx_attr->op_flags : 0},
      fences_access_{(order_of(info) & fenced_order) != 0} {
  static auto ops = fi_ops_ep{.size = sizeof(fi_ops_ep),
                              .cancel = method<endpoint, &endpoint::cancel>,
                              .getopt = method<endpoint, &endpoint::get_option>,
                              .setopt = method<endpoint, &endpoint::set_option>,
                              .tx_ctx = unsupported,
                              .rx_ctx = unsupported,
                              .rx_size_left = unsupported,
                              .tx_size_left = unsupported};
  static auto naming_ops = fi_ops_cm{.size = sizeof(fi_ops_cm),
                                     .setname = method<endpoint, &endpoint::set_name>,
                                     .getname = method<endpoint, &endpoint::get_name>,
                                     .getpeer = unsupported,
                                     .connect = unsupported,
                                     .listen = unsupported,
                                     .accept = unsupported,
                                     .reject = unsupported,
                                     .shutdown = unsupported,
                                     .join = unsupported};
  auto& seen = facade_.seen;
  seen.ops = &ops;
  seen.cm = &naming_ops;
  seen.msg = message_ops();
  seen.tagged = tagged_ops();
  seen.rma = rma_ops();
  seen.atomic = atomic_ops();
  seen.collective = collective_ops();
}

int endpoint::bind_queue(completion_queue& queue, std::uint64_t flags) {
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 ||
      (flags & (FI_TRANSMIT | FI_RECV)) == 0) {
    return -FI_EBADFLAGS;
  }
  const bool transmits = (flags & FI_TRANSMIT) != 0;
  const bool receives = (flags & FI_RECV) != 0;
  if ((transmits && bound_.transmit.queue) || (receives && bound_.receive.queue)) {
    return -FI_EINVAL;
  }
  const bool is_selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
  if (transmits) {
    bound_.transmit = {use{queue}, is_selective};
  }
  if (receives) {
    bound_.receive = {use{queue}, is_selective};
  }
  return 0;
}

/// Peers' accesses are counted only with FI_RMA_EVENT, which the provider does not offer. Programs
/// that have not asked for it still name them beside FI_RECV.
int endpoint::bind_counter(counter& tally, std::uint64_t flags) {
  const auto places = {std::pair{FI_SEND, &bound_.sends}, std::pair{FI_RECV, &bound_.receives},
                       std::pair{FI_WRITE, &bound_.writes}, std::pair{FI_READ, &bound_.reads}};
  if ((flags & ~(FI_SEND | FI_RECV | FI_WRITE | FI_READ | remote_directions)) != 0) {
    return -FI_EBADFLAGS;
  }
  if (flags != 0 && (flags & ~remote_directions) == 0) {
    return -FI_ENOSYS;
  }
  if (std::ranges::any_of(places,
                          [&](auto each) { return (flags & each.first) != 0 && *each.second; })) {
    return -FI_EINVAL;
  }
  for (const auto& [flag, place] : places) {
    if ((flags & flag) != 0) {
      *place = use{tally};
    }
  }
  return 0;
}

int endpoint::bind(object& other, std::uint64_t flags) {
  if (running_) {
    return -FI_EOPBADSTATE;
  }
  if (auto* queue = dynamic_cast<completion_queue*>(&other)) {
    return &queue->parent() == domain_.get() ? bind_queue(*queue, flags) : -FI_EDOMAIN;
  }
  if (auto* tally = dynamic_cast<counter*>(&other)) {
    return &tally->parent() == domain_.get() ? bind_counter(*tally, flags) : -FI_EDOMAIN;
  }
  if (auto* addresses = dynamic_cast<address_vector*>(&other);
      addresses != nullptr && !bound_.addresses) {
    if (&addresses->parent() != domain_.get()) {
      return -FI_EDOMAIN;
    }
    bound_.addresses = use{*addresses};
    return 0;
  }
  if (dynamic_cast<event_queue*>(&other) != nullptr && !bound_.events) {
    bound_.events = use{other};
    return 0;
  }
  return -FI_EINVAL;
}

int endpoint::enable() {
  if (running_) {
    return 0;
  }
  if (!bound_.addresses) {
    return -FI_ENOAV;
  }
  auto started = transceiver::start(*domain_, bound_, where_, facade_.seen.fid.context);
  if (!started) {
    tell_user(started.error().message());
    return -fabric_errno(started.error());
  }
  running_ = std::move(*started);
  return 0;
}

int endpoint::access_flags(std::uint64_t& flags, bool sets) {
  const bool transmits = (flags & FI_TRANSMIT) != 0;
  if (transmits == ((flags & FI_RECV) != 0)) {
    return -FI_EINVAL;
  }
  auto& current = transmits ? transmit_flags_ : receive_flags_;
  if (!sets) {
    flags = current;
    return 0;
  }
  const auto wanted = flags & ~(FI_TRANSMIT | FI_RECV);
  if ((wanted & ~(transmits ? transmit_op_flags : receive_op_flags)) != 0) {
    return -FI_EBADFLAGS;
  }
  current = wanted;
  return 0;
}

int endpoint::control(int command, void* argument) {
  if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG) {
    return access_flags(*static_cast<std::uint64_t*>(argument), command == FI_SETOPSFLAG);
  }
  return command == FI_ENABLE ? enable() : -FI_ENOSYS;
}

int endpoint::get_name(void* address, std::size_t* size) {
  const auto bytes = (running_ ? running_->name() : where_).bytes();
  const auto room = std::exchange(*size, bytes.size());
  if (!running_ && where_.port() == 0 && room >= bytes.size()) {
    return -FI_EOPBADSTATE; // It gets its port when it is enabled.
  }
  std::ranges::copy(bytes.first(std::min(room, bytes.size())), static_cast<std::byte*>(address));
  return room < bytes.size() ? -FI_ETOOSMALL : 0;
}

int endpoint::set_name(void* address, std::size_t size) {
  const auto where = place_in(*domain_, address, size);
  if (running_ || !where) {
    return running_ ? -FI_EOPBADSTATE : -FI_EINVAL;
  }
  where_ = *where;
  return 0;
}

int endpoint::get_option(int level, int name, void* value, std::size_t* size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) {
    return -FI_ENOPROTOOPT;
  }
  if (std::exchange(*size, sizeof min_multi_receive_) < sizeof min_multi_receive_) {
    return -FI_ETOOSMALL;
  }
  std::memcpy(value, &min_multi_receive_, sizeof min_multi_receive_);
  return 0;
}

int endpoint::set_option(int level, int name, const void* value, std::size_t size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) {
    return -FI_ENOPROTOOPT;
  }
  if (size != sizeof min_multi_receive_) {
    return -FI_EINVAL;
  }
  std::memcpy(&min_multi_receive_, value, size);
  return 0;
}

/// Only a receive that no message has matched is cancelled. Any other operation completes as usual.
ssize_t endpoint::cancel(void* context) {
  if (running_ && context != nullptr && !running_->line().cancel(context)) {
    running_->node().cancel_receive(reinterpret_cast<std::uintptr_t>(context));
  }
  return 0;
}

} // namespace weft::libfabric
