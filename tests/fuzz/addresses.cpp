// The text of a node's address, of a queue pair's, and of a libfabric endpoint's.

#include <weft/address.hpp>

#include "base/address.hpp"
#include "bindings/libfabric/socket_address.hpp"
#include "fuzz/target.hpp"
#include "transport/verbs/rdma_address.hpp"

namespace weft::detail::fuzz {
namespace {

void check_address(std::string_view text) {
  const auto parsed = address::parse(text);
  if (!parsed) {
    require(parsed.error().code() == errc::invalid_address, "a bad address is invalid_address");
    require_printable(parsed.error().message());
    return;
  }
  require(!parsed->host.empty() && parsed->host.size() <= 253, "a host is 1 to 253 bytes long");
  require_printable(parsed->host);
  require(address::parse(weft::to_string(*parsed)) == *parsed, "an address survives printing");
  require(!is_loopback(*parsed) || gid_of(parsed->host), "a loopback address is numeric");
}

void check_rdma_address(std::string_view text) {
  if (const auto parsed = rdma_address::parse(text)) {
    require(parsed->queue_pair <= rdma_address::max_queue_pair, "a queue pair has 24 bits");
    require(rdma_address::parse(detail::to_string(*parsed)) == parsed,
            "an RDMA address survives printing");
  }
}

void check_endpoint_name(const std::string& text) {
  using libfabric::socket_address;
  auto names = socket_address::resolve(text.c_str(), nullptr, true);
  if (const auto raw = socket_address::from(text.data(), text.size())) {
    names.push_back(*raw);
  }
  for (const auto& name : names) {
    const auto again = socket_address::resolve(name.uri().c_str(), nullptr, true);
    require(!again.empty() && again.front().text() == name.text(), "a name survives printing");
    require(name.is_in_subnet(address::parse(name.text())->host), "a name is in its own subnet");
  }
  if (text.ends_with("/32") && text.find('\0') == std::string::npos) {
    const auto near = socket_address::resolve("192.0.2.1", nullptr, true).front();
    const auto far = socket_address::resolve("192.0.2.0", nullptr, true).front();
    require(!near.is_in_subnet(text) || !far.is_in_subnet(text), "a /32 has one address");
  } else {
    std::ignore = socket_address::resolve("::1", nullptr, true).front().is_in_subnet(text);
  }
}

void run_addresses(std::string_view input) {
  check_endpoint_name(std::string{input});
  check_address(input);
  check_rdma_address(input);
}

corpus addresses_seeds() {
  auto seeds = corpus{};
  for (const auto* host :
       {"store-1.example", "192.0.2.1", "127.0.0.1", "::1", "2001:db8::1%eth0"}) {
    seeds.push_back(weft::to_string(address{host, 7400}));
    seeds.push_back("fi_sockaddr://" + seeds.back());
    seeds.push_back(host + std::string{"/32"});
    seeds.push_back(detail::to_string(rdma_address{3, gid_of(host).value_or(gid{}), 17}));
  }
  return seeds;
}

} // namespace

const target addresses_target{"addresses", run_addresses, addresses_seeds};

} // namespace weft::detail::fuzz
