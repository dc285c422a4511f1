// The text of a node's address, and of a queue pair's.

#include <weft/address.hpp>

#include "base/address.hpp"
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

void run_addresses(std::string_view input) {
  check_address(input);
  check_rdma_address(input);
}

corpus addresses_seeds() {
  auto seeds = corpus{};
  for (const auto* host :
       {"store-1.example", "192.0.2.1", "127.0.0.1", "::1", "2001:db8::1%eth0"}) {
    seeds.push_back(weft::to_string(address{host, 7400}));
    seeds.push_back(detail::to_string(rdma_address{3, gid_of(host).value_or(gid{}), 17}));
  }
  return seeds;
}

} // namespace

const target addresses_target{"addresses", run_addresses, addresses_seeds};

} // namespace weft::detail::fuzz
