#include "libfabric/rig.hpp"

#include <cstdlib>
#include <cstring>

namespace weft::test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): only the tests' main thread looks at the environment.
struct provider_loader {
  provider_loader() {
    ::setenv("FI_PROVIDER_PATH", WEFT_PROVIDER_FOLDER, 1);
    ::setenv("FI_PROVIDER", "weft", 1);
    ::setenv("WEFT_CFG_TRANSPORTS", std::string{to_string(transport_under_test())}.c_str(), 1);
    ::setenv("WEFT_CFG_LINK_TIMEOUT",
             (std::to_string(stretched(std::chrono::seconds{2}).count() / 1000) + "us").c_str(), 1);
  }
};

BOOST_TEST_GLOBAL_FIXTURE(provider_loader);

read_entry next_in(const owned<fid_cq>& queue, place where) {
  auto entry = read_entry{};
  ssize_t count = 0;
  eventually(
      [&] { return (count = fi_cq_readfrom(queue.get(), &entry, 1, &entry.source)) != -FI_EAGAIN; },
      where);
  if (count != 1) {
    const auto failed = fabric_node::failure_in(queue, where);
    fail(fi_cq_strerror(queue.get(), failed.prov_errno, failed.err_data, nullptr, 0), where);
  }
  return entry;
}

} // namespace

variable_setting::variable_setting(const char* name, const std::string& value) : name_{name} {
  ::setenv(name, value.c_str(), 1);
}

variable_setting::~variable_setting() {
  ::unsetenv(name_);
}
// NOLINTEND(concurrency-mt-unsafe)

void ok(ssize_t status, place where) {
  if (status != 0) {
    fail(fi_strerror(static_cast<int>(-status)), where);
  }
}

info_list plain_hints() {
  auto hints = info_list{fi_allocinfo(), fi_freeinfo};
  hints->fabric_attr->prov_name = ::strdup("weft");
  hints->domain_attr->mr_mode = ~(FI_MR_BASIC | FI_MR_SCALABLE);
  return hints;
}

info_list ask(const fi_info& hints, const char* node, const char* service, std::uint64_t flags) {
  fi_info* found = nullptr;
  const int status = fi_getinfo(tested_api, node, service, flags, &hints, &found);
  ok(status == -FI_ENODATA ? 0 : status);
  return {found, fi_freeinfo};
}

fabric_node::fabric_node(const fabric_setup& setup)
    : bind_flags{setup.bind_flags}, info{plain_hints()} {
  info->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE;
  info->addr_format = FI_SOCKADDR_IN;
  if (setup.adjust_hints) {
    setup.adjust_hints(*info);
  }
  info = ask(*info);
  BOOST_REQUIRE(info);
  fabric =
      opened<fid_fabric>([&](auto made) { return fi_fabric(info->fabric_attr, made, nullptr); });
  domain = opened<fid_domain>(
      [&](auto made) { return fi_domain(fabric.get(), info.get(), made, nullptr); });
  auto vector_attr = fi_av_attr{};
  vector_attr.type = setup.addresses;
  addresses = opened<fid_av>(
      [&](auto made) { return fi_av_open(domain.get(), &vector_attr, made, nullptr); });
  auto queue_attr = fi_cq_attr{};
  queue_attr.format = setup.format;
  queue_attr.wait_obj = setup.wait;
  for (auto* queue : {&transmits, &receives}) {
    *queue = opened<fid_cq>(
        [&](auto made) { return fi_cq_open(domain.get(), &queue_attr, made, nullptr); });
  }
  auto counter_attr = fi_cntr_attr{};
  counter_attr.wait_obj = setup.wait;
  for (auto* count : {&transmit_count, &receive_count}) {
    const auto open = [&](auto made) {
      return fi_cntr_open(domain.get(), &counter_attr, made, nullptr);
    };
    *count = setup.counts ? opened<fid_cntr>(open) : nullptr;
  }
  own = open_endpoint();
}

owned<fid_ep> fabric_node::open_endpoint() const {
  auto made = opened<fid_ep>(
      [&](auto place) { return fi_endpoint(domain.get(), info.get(), place, mark(99)); });
  ok(fi_ep_bind(made.get(), &addresses->fid, 0));
  ok(fi_ep_bind(made.get(), &transmits->fid, FI_TRANSMIT | bind_flags));
  ok(fi_ep_bind(made.get(), &receives->fid, FI_RECV | bind_flags));
  if (transmit_count) {
    ok(fi_ep_bind(made.get(), &transmit_count->fid, FI_SEND | FI_READ | FI_WRITE));
    ok(fi_ep_bind(made.get(), &receive_count->fid, FI_RECV));
  }
  ok(fi_enable(made.get()));
  return made;
}

sockaddr_in fabric_node::name_of(fid_ep* named) {
  auto name = sockaddr_in{};
  auto size = sizeof name;
  ok(fi_getname(&named->fid, &name, &size));
  return name;
}

fi_addr_t fabric_node::insert(const sockaddr_in& name) const {
  auto index = fi_addr_t{};
  BOOST_REQUIRE_EQUAL(fi_av_insert(addresses.get(), &name, 1, &index, 0, nullptr), 1);
  return index;
}

owned<fid_mr> fabric_node::expose(std::span<std::byte> bytes, std::uint64_t key,
                                  std::uint64_t access) const {
  return opened<fid_mr>([&](auto made) {
    return fi_mr_reg(domain.get(), bytes.data(), bytes.size(), access, 0, key, 0, made, nullptr);
  });
}

read_entry fabric_node::sent(place where) const {
  return next_in(transmits, where);
}

read_entry fabric_node::received(place where) const {
  return next_in(receives, where);
}

fi_cq_err_entry fabric_node::failure_in(const owned<fid_cq>& queue, place where) {
  auto success = fi_cq_tagged_entry{};
  ssize_t status = 0;
  eventually([&] { return (status = fi_cq_read(queue.get(), &success, 1)) != -FI_EAGAIN; }, where);
  auto failed = fi_cq_err_entry{};
  if (status != -FI_EAVAIL || fi_cq_readerr(queue.get(), &failed, 0) != 1) {
    fail("the next entry is no failure", where);
  }
  return failed;
}

bool fabric_node::is_empty(const owned<fid_cq>& queue) {
  auto entry = fi_cq_tagged_entry{};
  return fi_cq_read(queue.get(), &entry, 1) == -FI_EAGAIN;
}

void fabric_pair::deliver_tagged(std::span<const std::byte> bytes, std::uint64_t tag) const {
  const auto iov = iov_over(bytes);
  const auto message = fi_msg_tagged{&iov, nullptr, 1, to_far, tag, 0, nullptr, tag + 1};
  ok(fi_tsendmsg(near.ep(), &message, FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA | FI_COMPLETION));
  near.sent();
}

std::vector<iovec> backwards(std::span<const std::byte> bytes, std::size_t count) {
  auto parts = std::vector<iovec>{};
  for (; count != 0; --count) {
    const auto size = count == 1 ? bytes.size() : bytes.size() / 3;
    parts.push_back(iov_over(bytes.last(size)));
    bytes = bytes.first(bytes.size() - size);
  }
  return parts;
}

byte_vector joined(std::span<const iovec> parts) {
  auto all = byte_vector{};
  for (const auto& part : parts) {
    const auto* bytes = static_cast<const std::byte*>(part.iov_base);
    all.insert(all.end(), bytes, bytes + part.iov_len);
  }
  return all;
}

} // namespace weft::test
