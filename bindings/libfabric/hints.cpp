#include "hints.hpp"

#include <algorithm>
#include <limits>

#include <weft/message.hpp>
#include <weft/options.hpp>

#include "attributes.hpp"
#include "newer_abi.hpp"

namespace weft::libfabric {
namespace {

constexpr std::uint32_t protocol = FI_PROV_SPECIFIC | 0x776566U; // "wef"
constexpr std::uint32_t protocol_version = 1;
constexpr std::uint32_t first_mode_bits = FI_VERSION(1, 5);

/// Any bits of a tag may be ignored.
constexpr std::uint64_t unstructured_tag = 0xaaaa'aaaa'aaaa'aaaa;

template <class Attr>
Attr or_zeros(const Attr* given) noexcept {
  return given != nullptr ? *given : Attr{};
}

constexpr bool is_within(std::uint64_t asked, std::uint64_t offered) noexcept {
  return (asked & ~offered) == 0;
}

std::uint64_t caps_for(const fi_info& hints) noexcept {
  const auto asked = hints.caps | or_zeros(hints.tx_attr).caps | or_zeros(hints.rx_attr).caps;
  // FI_MULTI_RECV and FI_SOURCE cost nothing, so a receiver always has them.
  const auto caps = hints.caps == 0 ? all_caps : implied_caps(asked) | domain_caps;
  return caps | ((caps & FI_RECV) != 0 ? FI_MULTI_RECV | FI_SOURCE : 0);
}

/// Regions have to be mapped when they are registered, which FI_MR_SCALABLE does not allow for.
bool accepts_mr_mode(std::uint32_t version, int mode, std::uint64_t caps) noexcept {
  if ((mode & (FI_MR_BASIC | FI_MR_SCALABLE)) != 0 || version < first_mode_bits) {
    return mode == FI_MR_BASIC || mode == FI_MR_UNSPEC ||
           (mode == FI_MR_SCALABLE && (caps & remote_directions) == 0);
  }
  return mode == FI_MR_UNSPEC || (mode & FI_MR_ALLOCATED) != 0 || (caps & remote_directions) == 0;
}

/// A program that has hints and sets no bit is told of none, as by libfabric's own providers.
int mr_mode_for(std::uint32_t version, const fi_domain_attr* asked, std::uint64_t caps) noexcept {
  const int mode = asked != nullptr ? asked->mr_mode : FI_MR_ALLOCATED;
  if (mode == FI_MR_BASIC || mode == FI_MR_SCALABLE) {
    return mode;
  }
  if (version < first_mode_bits) {
    return FI_MR_BASIC;
  }
  return (caps & remote_directions) != 0 ? mode & FI_MR_ALLOCATED : 0;
}

template <class Attr>
bool accepts_context(const Attr& asked, std::uint64_t caps, std::uint64_t op_flags) noexcept {
  // Programs often give both contexts the capabilities of the whole endpoint.
  return is_within(asked.caps, caps) && is_within(asked.op_flags, op_flags) &&
         is_within(asked.msg_order, free_order | fenced_order) && asked.comp_order == 0 &&
         asked.size <= max_queue_depth && asked.iov_limit <= max_iovs;
}

bool accepts(const fi_ep_attr& asked) noexcept {
  const auto largest = std::max({asked.max_msg_size, asked.max_order_raw_size,
                                 asked.max_order_war_size, asked.max_order_waw_size});
  return (asked.type == FI_EP_UNSPEC || asked.type == FI_EP_RDM) &&
         (asked.protocol == FI_PROTO_UNSPEC || asked.protocol == protocol) &&
         asked.protocol_version <= protocol_version && largest <= max_message_bytes &&
         asked.tx_ctx_cnt <= 1 && asked.rx_ctx_cnt <= 1 && asked.auth_key_size == 0;
}

bool accepts(const fi_domain_attr& asked) noexcept {
  const auto most_objects =
      std::max({asked.cq_cnt, asked.ep_cnt, asked.tx_ctx_cnt, asked.rx_ctx_cnt, asked.cntr_cnt});
  return is_within(asked.caps, domain_caps) && asked.av_type <= FI_AV_TABLE &&
         asked.threading <= FI_THREAD_ENDPOINT && asked.mr_key_size <= sizeof(std::uint64_t) &&
         asked.cq_data_size <= sizeof(std::uint64_t) && most_objects <= max_objects &&
         asked.max_ep_tx_ctx <= 1 && asked.max_ep_rx_ctx <= 1 && asked.max_ep_stx_ctx == 0 &&
         asked.max_ep_srx_ctx == 0 && asked.mr_iov_limit <= 1 && asked.auth_key_size == 0 &&
         asked.max_err_data <= max_error_text_bytes &&
         asked.mr_cnt <= runtime_options{}.max_regions;
}

bool accepts_newer(std::uint32_t version, fi_domain_attr* asked) noexcept {
  if (asked == nullptr) {
    return true;
  }
  const auto& tail = domain_attr_tail::of(*asked);
  return (version < domain_attr_tail::auth_keys_since || tail.max_ep_auth_key == 0) &&
         (version < domain_attr_tail::groups_since || tail.max_group_id == 0);
}

template <class Attr>
void describe_context(const Attr& asked, std::uint64_t caps, std::uint64_t order,
                      Attr& offered) noexcept {
  offered.caps = caps;
  offered.op_flags = asked.op_flags;
  offered.msg_order = order;
  offered.size = std::max(asked.size, usual_queue_depth);
  offered.iov_limit = max_iovs;
}

void describe_endpoint(const fi_ep_attr& asked, fi_ep_attr& offered) noexcept {
  offered.type = FI_EP_RDM;
  offered.protocol = protocol;
  offered.protocol_version = protocol_version;
  offered.max_msg_size = max_message_bytes;
  offered.max_order_raw_size = max_message_bytes;
  offered.max_order_war_size = max_message_bytes;
  offered.max_order_waw_size = max_message_bytes;
  offered.mem_tag_format = asked.mem_tag_format != 0 ? asked.mem_tag_format : unstructured_tag;
  offered.tx_ctx_cnt = offered.rx_ctx_cnt = 1;
}

void describe_domain(const fi_domain_attr& asked, fi_domain_attr& offered) noexcept {
  // The provider's own model is the strongest of each, so it has any that a program asks for.
  const auto asked_or = []<class Enum>(Enum value, Enum usual) {
    return value != 0 ? value : usual;
  };
  offered.threading = asked_or(asked.threading, FI_THREAD_SAFE);
  offered.control_progress = asked_or(asked.control_progress, FI_PROGRESS_AUTO);
  offered.data_progress = asked_or(asked.data_progress, FI_PROGRESS_AUTO);
  offered.resource_mgmt = asked_or(asked.resource_mgmt, FI_RM_ENABLED);
  offered.av_type = asked.av_type;
  offered.mr_key_size = offered.cq_data_size = sizeof(std::uint64_t);
  offered.cq_cnt = offered.ep_cnt = offered.cntr_cnt = max_objects;
  offered.tx_ctx_cnt = offered.rx_ctx_cnt = max_objects;
  offered.max_ep_tx_ctx = offered.max_ep_rx_ctx = offered.mr_iov_limit = 1;
  offered.caps = domain_caps;
  offered.max_err_data = max_error_text_bytes;
  offered.mr_cnt = runtime_options{}.max_regions;
  if (fi_version() >= domain_attr_tail::counter_limits_since) {
    auto& tail = domain_attr_tail::of(offered);
    tail.max_cntr_value = tail.max_err_cntr_value = std::numeric_limits<std::uint64_t>::max();
  }
}

} // namespace

std::uint64_t implied_caps(std::uint64_t asked) noexcept {
  const auto fill = [asked](std::uint64_t kinds, std::uint64_t directions) {
    return (asked & kinds) != 0 && (asked & directions) == 0 ? directions : 0;
  };
  return asked | fill(message_caps, message_directions) | fill(access_caps, access_directions);
}

bool can_satisfy(std::uint32_t version, const fi_info& hints) noexcept {
  const auto transmit = or_zeros(hints.tx_attr);
  const auto receive = or_zeros(hints.rx_attr);
  const auto domain = or_zeros(hints.domain_attr);
  const auto allowed = hints.caps == 0
                           ? all_caps
                           : implied_caps(hints.caps) | FI_MULTI_RECV | FI_SOURCE | domain_caps;
  return is_within(hints.caps, all_caps) && accepts_context(transmit, allowed, transmit_op_flags) &&
         transmit.inject_size <= max_inject_bytes && transmit.rma_iov_limit <= max_iovs &&
         accepts_context(receive, allowed, receive_op_flags) &&
         receive.total_buffered_recv <= buffered_receive_bytes &&
         accepts(or_zeros(hints.ep_attr)) && accepts(domain) &&
         accepts_newer(version, hints.domain_attr) &&
         accepts_mr_mode(version, domain.mr_mode, caps_for(hints));
}

void describe_offer(std::uint32_t version, const fi_info& hints, fi_info& info) noexcept {
  const auto transmit = or_zeros(hints.tx_attr);
  const auto receive = or_zeros(hints.rx_attr);
  const auto domain = or_zeros(hints.domain_attr);
  const auto order = free_order | transmit.msg_order | receive.msg_order;
  const auto context_caps = [&](std::uint64_t asked, std::uint64_t offered) {
    return (asked != 0 ? implied_caps(asked) : info.caps) & info.caps & offered;
  };
  info.caps = caps_for(hints);
  describe_context(transmit, context_caps(transmit.caps, transmit_caps), order, *info.tx_attr);
  info.tx_attr->inject_size = max_inject_bytes;
  info.tx_attr->rma_iov_limit = max_iovs;
  describe_context(receive, context_caps(receive.caps, receive_caps), order, *info.rx_attr);
  info.rx_attr->total_buffered_recv = receive.total_buffered_recv;
  describe_endpoint(or_zeros(hints.ep_attr), *info.ep_attr);
  describe_domain(domain, *info.domain_attr);
  info.domain_attr->mr_mode = mr_mode_for(version, hints.domain_attr, info.caps);
}

} // namespace weft::libfabric
