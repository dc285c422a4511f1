// fi_getinfo, the settings, and opening and closing objects.

#include <arpa/inet.h>

#include <array>
#include <cstring>
#include <map>

#include <rdma/fi_collective.h>

#include "libfabric/rig.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

using hint_change = std::function<void(fi_info&)>;

info_list ask_with(const hint_change& change) {
  const auto hints = plain_hints();
  change(*hints);
  return ask(*hints);
}

std::string text_of(const void* name) {
  const auto& read = *static_cast<const sockaddr_in*>(name);
  auto host = std::array<char, INET_ADDRSTRLEN>{};
  return ::inet_ntop(AF_INET, &read.sin_addr, host.data(), host.size()) + std::string{":"} +
         std::to_string(ntohs(read.sin_port));
}

BOOST_AUTO_TEST_SUITE(info)

BOOST_AUTO_TEST_CASE(what_the_provider_lacks_gets_no_answer) {
  const auto lacking = std::map<std::string, hint_change>{
      {"connected", [](auto& hints) { hints.ep_attr->type = FI_EP_MSG; }},
      {"datagram", [](auto& hints) { hints.ep_attr->type = FI_EP_DGRAM; }},
      {"protocol", [](auto& hints) { hints.ep_attr->protocol = FI_PROTO_RXM; }},
      {"contexts", [](auto& hints) { hints.ep_attr->tx_ctx_cnt = 2; }},
      {"shared context", [](auto& hints) { hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT; }},
      {"message size", [](auto& hints) { hints.ep_attr->max_msg_size = SIZE_MAX; }},
      {"device memory", [](auto& hints) { hints.caps = FI_MSG | FI_HMEM; }},
      {"triggers", [](auto& hints) { hints.caps = FI_MSG | FI_TRIGGER; }},
      {"RMA events", [](auto& hints) { hints.caps = FI_RMA | FI_RMA_EVENT; }},
      {"collectives", [](auto& hints) { hints.caps = FI_COLLECTIVE; }},
      {"more in a context", [](auto& hints) { hints.caps = FI_MSG, hints.tx_attr->caps = FI_RMA; }},
      {"inject size", [](auto& hints) { hints.tx_attr->inject_size = 16 * kib + 1; }},
      {"buffers", [](auto& hints) { hints.rx_attr->iov_limit = 17; }},
      {"completion order", [](auto& hints) { hints.tx_attr->comp_order = FI_ORDER_STRICT; }},
      {"message order", [](auto& hints) { hints.tx_attr->msg_order = FI_ORDER_WAS; }},
      {"commit", [](auto& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; }},
      {"data size", [](auto& hints) { hints.domain_attr->cq_data_size = 9; }},
      {"unmapped regions", [](auto& hints) { hints.domain_attr->mr_mode = FI_MR_SCALABLE; }},
      {"address format", [](auto& hints) { hints.addr_format = FI_SOCKADDR_IB; }},
      {"domain", [](auto& hints) { hints.domain_attr->name = ::strdup("none0"); }},
      {"fabric", [](auto& hints) { hints.fabric_attr->name = ::strdup("other"); }}};
  BOOST_TEST(!!ask_with([](fi_info& /*as they are*/) {}));
  for (const auto& [what, change] : lacking) {
    BOOST_TEST(!ask_with(change), what);
  }
}

BOOST_AUTO_TEST_CASE(an_answer_has_only_the_primary_capabilities_that_were_asked_for) {
  constexpr auto secondary = FI_MULTI_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM;
  const auto primary_for = [](std::uint64_t asked) {
    return ask_with([=](fi_info& hints) { hints.caps = asked; })->caps & ~secondary;
  };
  BOOST_TEST(primary_for(FI_TAGGED) == (FI_TAGGED | FI_SEND | FI_RECV));
  BOOST_TEST(primary_for(FI_MSG | FI_SEND) == (FI_MSG | FI_SEND));
  BOOST_TEST(primary_for(FI_RMA) ==
             (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE));
  BOOST_TEST(primary_for(FI_ATOMIC | FI_WRITE) == (FI_ATOMIC | FI_WRITE));
  BOOST_TEST((primary_for(0) & FI_DIRECTED_RECV) != 0U);
}

BOOST_AUTO_TEST_CASE(an_answer_keeps_what_was_asked_and_needs_no_mode) {
  const auto found = ask_with([](fi_info& hints) {
    hints.mode = ~std::uint64_t{0};
    hints.tx_attr->size = 5000;
    hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints.tx_attr->msg_order = FI_ORDER_RAW;
    hints.ep_attr->mem_tag_format = 0x30ff;
    hints.domain_attr->threading = FI_THREAD_DOMAIN;
    hints.domain_attr->av_type = FI_AV_MAP;
  });
  BOOST_TEST(found->mode == 0U);
  BOOST_TEST(found->tx_attr->size >= 5000U);
  BOOST_TEST(found->tx_attr->op_flags == FI_DELIVERY_COMPLETE);
  BOOST_TEST((found->tx_attr->msg_order & FI_ORDER_RAW) != 0U);
  BOOST_TEST((found->tx_attr->caps & FI_RECV) == 0U);
  BOOST_TEST(found->ep_attr->mem_tag_format == 0x30ffU);
  BOOST_TEST(found->domain_attr->threading == FI_THREAD_DOMAIN);
  BOOST_TEST(found->domain_attr->av_type == FI_AV_MAP);
  BOOST_TEST(found->domain_attr->mr_mode == FI_MR_ALLOCATED);
}

/// Both of these were found by fabtests.
BOOST_AUTO_TEST_CASE(an_answer_adds_no_kind_of_address_vector_and_no_memory_mode) {
  const auto found = ask_with([](fi_info& hints) { hints.domain_attr->mr_mode = 0; });
  BOOST_TEST(found->domain_attr->av_type == FI_AV_UNSPEC);
  BOOST_TEST(found->domain_attr->mr_mode == 0);
}

BOOST_AUTO_TEST_CASE(a_node_and_a_service_name_the_source_or_the_destination) {
  const auto hints = plain_hints();
  hints->addr_format = FI_SOCKADDR_IN;
  BOOST_TEST(text_of(ask(*hints, nullptr, "7400", FI_SOURCE)->src_addr) == "127.0.0.1:7400");
  BOOST_TEST(text_of(ask(*hints, "127.0.0.7", nullptr, FI_SOURCE)->src_addr) == "127.0.0.7:0");
  for (const auto& found : {ask(*hints, "127.0.0.1", "7400", FI_NUMERICHOST),
                            ask(*hints, "fi_sockaddr_in://127.0.0.1:7400")}) {
    BOOST_TEST(text_of(found->dest_addr) == "127.0.0.1:7400");
    BOOST_TEST(text_of(found->src_addr) == "127.0.0.1:0");
  }
  BOOST_TEST(!ask(*hints, "localhost", nullptr, FI_NUMERICHOST));
  BOOST_TEST(!ask(*hints, "fi_sockaddr_in://127.0.0.1"));
  BOOST_TEST(!ask(*hints, nullptr, nullptr, FI_SOURCE));
}

BOOST_AUTO_TEST_CASE(the_interface_is_chosen_by_name_or_subnet_in_a_file_or_a_variable) {
  const auto allows_loopback = [](const char* wanted) {
    const auto chosen = variable_setting{"WEFT_CFG_INTERFACE", wanted};
    return !!ask(*plain_hints());
  };
  for (const auto* fits : {"lo", "127.0.0.1", "127.0.0.0/8", "126.0.0.0/7"}) {
    BOOST_TEST(allows_loopback(fits), fits);
  }
  for (const auto* other : {"none0", "127.0.0.2", "124.0.0.0/7", "127.0.0.1/33", "127.0.0.1/"}) {
    BOOST_TEST(!allows_loopback(other), other);
  }
  const auto folder = scratch_folder{};
  const auto file =
      variable_setting{"FI_WEFT_CONFIG", folder.write("a.toml", "interface = 'none0'\r\n")};
  BOOST_TEST(!ask(*plain_hints()));
  BOOST_TEST(allows_loopback("lo"));
}

BOOST_AUTO_TEST_CASE(an_address_vector_gives_the_lowest_free_index_and_refuses_bad_addresses) {
  const auto node = fabric_node{};
  auto names = std::array<sockaddr_in, 5>{};
  names.fill(fabric_node::name_of(node.ep()));
  names[1].sin_family = AF_UNIX;
  names[2].sin_addr.s_addr = ::inet_addr("192.0.2.1"); // Beyond loopback, and there is no key.
  names[3].sin_zero[0] ^= 1U;                          // On another machine's loopback.
  names[4].sin_port = htons(9);
  auto indexes = std::array<fi_addr_t, 5>{};
  auto codes = std::array<int, 5>{};
  auto* vector = node.addresses.get();
  BOOST_TEST(fi_av_insert(vector, names.data(), 5, indexes.data(), FI_SYNC_ERR, codes.data()) == 2);
  constexpr auto none = FI_ADDR_NOTAVAIL;
  BOOST_TEST((indexes == std::array<fi_addr_t, 5>{0, none, none, none, 1}));
  BOOST_TEST((codes == std::array{0, FI_EINVAL, FI_EACCES, FI_EACCES, 0}));

  ok(fi_av_remove(vector, indexes.data(), 1, 0));
  auto size = sizeof names[0];
  BOOST_TEST(fi_av_lookup(vector, 0, names.data(), &size) == -FI_EINVAL);
  BOOST_TEST(fi_send(node.ep(), nullptr, 0, nullptr, 0, nullptr) == -FI_EINVAL);
  BOOST_TEST(fi_av_insertsvc(vector, "127.0.0.1", "7", indexes.data(), 0, nullptr) == 1);
  ok(fi_av_lookup(vector, 0, names.data(), &size));
  auto text = std::array<char, 64>{};
  size = text.size();
  BOOST_TEST(fi_av_straddr(vector, names.data(), text.data(), &size) ==
             "fi_sockaddr_in://127.0.0.1:7");
}

BOOST_AUTO_TEST_CASE(a_call_that_is_left_out_or_comes_at_the_wrong_time_gives_an_error) {
  const auto node = fabric_node{{.adjust_hints = [](fi_info& hints) { hints.caps = FI_MSG; }}};
  fid_ep* none = nullptr;
  fid_pep* passive = nullptr;
  BOOST_TEST(fi_scalable_ep(node.domain.get(), node.info.get(), &none, nullptr) == -FI_ENOSYS);
  BOOST_TEST(fi_passive_ep(node.fabric.get(), node.info.get(), &passive, nullptr) == -FI_ENOSYS);
  BOOST_TEST(fi_ep_alias(node.ep(), &none, FI_TRANSMIT) == -FI_ENOSYS);
  BOOST_TEST(fi_connect(node.ep(), nullptr, nullptr, 0) == -FI_ENOSYS);
  BOOST_TEST(fi_barrier(node.ep(), 0, nullptr) == -FI_ENOSYS);
  BOOST_TEST(fi_tinject(node.ep(), nullptr, 0, 0, 0) == -FI_EOPNOTSUPP);
  BOOST_TEST(fi_close(&node.domain->fid) == -FI_EBUSY);
  BOOST_TEST(fi_close(&node.receives->fid) == -FI_EBUSY);
  BOOST_TEST(fi_ep_bind(node.ep(), &node.receives->fid, FI_RECV) == -FI_EOPBADSTATE);

  const auto idle = opened<fid_ep>(
      [&](auto made) { return fi_endpoint(node.domain.get(), node.info.get(), made, nullptr); });
  BOOST_TEST(fi_recv(idle.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr) == -FI_EOPBADSTATE);
  BOOST_TEST(fi_enable(idle.get()) == -FI_ENOAV);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
