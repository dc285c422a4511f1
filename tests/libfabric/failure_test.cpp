// Broken links, and sessions that end.

#include <sys/socket.h>

#include <filesystem>

#include "libfabric/rig.hpp"

namespace weft::test {
namespace {

/// Breaks this process's TCP connections to that endpoint, and gives their number.
std::size_t break_links_to(const fabric_node& target) {
  const auto port = fabric_node::name_of(target.ep()).sin_port;
  std::size_t count = 0;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    const int socket = std::stoi(each.path().filename());
    auto peer = sockaddr_in{};
    auto size = socklen_t{sizeof peer};
    if (::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        peer.sin_family == AF_INET && peer.sin_port == port) {
      count += ::shutdown(socket, SHUT_RDWR) == 0 ? 1U : 0U;
    }
  }
  return count;
}

BOOST_AUTO_TEST_SUITE(failures)

BOOST_AUTO_TEST_CASE(messages_arrive_once_and_in_order_through_broken_links) {
  const auto pair = fabric_pair{};
  std::size_t breaks = 0;
  for (std::uint32_t index = 0; index < 40; ++index) {
    const auto out = pattern({0, index}, index % 2 == 0 ? 2 * mib : 64);
    auto in = byte_vector(out.size());
    ok(fi_tsend(pair.near.ep(), out.data(), out.size(), nullptr, pair.to_far, 0, nullptr));
    if (index % 4 == 2) { // Both ends dial, and either one's connection may be the one that stays.
      breaks += break_links_to(pair.far) + break_links_to(pair.near);
    }
    ok(fi_trecv(pair.far.ep(), in.data(), in.size(), nullptr, pair.to_near, 0, 0, nullptr));
    pair.far.received();
    pair.near.sent();
    BOOST_TEST((in == out));
  }
  BOOST_TEST(breaks >= 10U);
}

BOOST_AUTO_TEST_CASE(a_peer_that_closes_leaves_its_messages_and_fails_what_waits_for_more) {
  auto pair = fabric_pair{};
  auto& [near, far, to_far, to_near] = pair;
  ok(fi_tinject(near.ep(), nullptr, 0, to_far, 1));
  pair.deliver_tagged({}, 1);
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 2, 0, mark(2)));
  ok(fi_trecv(near.ep(), nullptr, 0, nullptr, to_far, 2, 0, mark(2)));
  const auto name = fabric_node::name_of(near.ep());
  near.own.reset();
  BOOST_TEST(fabric_node::is_empty(near.receives));
  BOOST_TEST(fabric_node::failure_in(far.receives).err == FI_ECONNRESET);
  for (int count = 0; count < 2; ++count) {
    ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 1, 0, nullptr));
    BOOST_TEST(far.received().source == to_near);
  }
  BOOST_TEST(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 1, 0, nullptr) == -FI_ECONNRESET);
  BOOST_TEST(fi_tinject(far.ep(), nullptr, 0, to_near, 1) == -FI_ECONNRESET);

  // Another endpoint takes the name over, and dials.
  *static_cast<sockaddr_in*>(near.info->src_addr) = name;
  near.own = near.open_endpoint();
  pair.deliver_tagged({}, 3);
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 3, 0, nullptr));
  BOOST_TEST(far.received().tag == 3U);
}

BOOST_AUTO_TEST_CASE(every_operation_on_a_peer_that_never_answers_gets_an_error_entry) {
  const auto brief = variable_setting{"WEFT_CFG_SESSION_TIMEOUT", "300ms"};
  auto pair = fabric_pair{};
  auto& [near, far, to_far, to_near] = pair;
  far.own.reset();
  auto bytes = byte_vector(mib);
  ok(fi_trecv(near.ep(), nullptr, 0, nullptr, to_far, 0, 0, mark(1)));
  ok(fi_tsend(near.ep(), bytes.data(), bytes.size(), nullptr, to_far, 0, mark(2)));
  ok(fi_read(near.ep(), bytes.data(), 8, nullptr, to_far, 0, 0, mark(3)));
  BOOST_TEST(fabric_node::failure_in(near.receives).op_context == mark(1));
  for (const std::uintptr_t number : {2U, 3U}) {
    const auto failed = fabric_node::failure_in(near.transmits);
    BOOST_TEST((failed.op_context == mark(number) && failed.err == FI_ETIMEDOUT));
    BOOST_TEST(std::string{static_cast<const char*>(failed.err_data)}.size() > 10U);
  }
  const auto probe = fi_msg_tagged{nullptr, nullptr, 0, to_far, 0, 0, nullptr, 0};
  eventually([&] {
    const auto status = fi_trecvmsg(near.ep(), &probe, FI_PEEK);
    return status == -FI_ECONNRESET || fabric_node::failure_in(near.receives).err != FI_ENOMSG;
  });
  BOOST_TEST(fi_trecvmsg(near.ep(), &probe, FI_PEEK) == -FI_ECONNRESET);
  BOOST_TEST(fi_tinject(near.ep(), nullptr, 0, to_far, 0) < 0);
  BOOST_TEST(fabric_node::is_empty(near.transmits));
}

BOOST_AUTO_TEST_CASE(a_lost_inject_is_told_with_the_endpoints_context) {
  const auto brief = variable_setting{"WEFT_CFG_SESSION_TIMEOUT", "300ms"};
  auto pair = fabric_pair{};
  pair.far.own.reset();
  // The entry of another session's end must not stand in for it.
  auto third = fabric_node{};
  const auto to_third = pair.near.insert(third);
  ok(fi_trecv(pair.near.ep(), nullptr, 0, nullptr, to_third, 0, 0, mark(1)));
  third.own.reset();
  ok(fi_tinject(pair.near.ep(), nullptr, 0, pair.to_far, 0));
  BOOST_TEST(fabric_node::failure_in(pair.near.receives).op_context == mark(1));
  const auto failed = fabric_node::failure_in(pair.near.transmits);
  BOOST_TEST((failed.op_context == mark(99) && failed.err == FI_ECONNRESET));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
