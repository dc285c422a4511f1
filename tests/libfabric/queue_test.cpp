// Completion queues, counters, event queues and waiting.

#include <poll.h>

#include <array>
#include <cstring>
#include <future>

#include "libfabric/rig.hpp"

namespace weft::test {
namespace {

int patience_ms() {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience()).count());
}

BOOST_AUTO_TEST_SUITE(queues)

BOOST_AUTO_TEST_CASE(each_format_writes_entries_of_its_own_size) {
  for (const auto& [format, size] : {std::pair{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                     std::pair{FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                     std::pair{FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
                                     std::pair{FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}) {
    const auto pair = fabric_pair{{.format = format}};
    for (const std::uintptr_t number : {1U, 2U}) {
      ok(fi_trecv(pair.far.ep(), nullptr, 0, nullptr, pair.to_near, 7, 0, mark(number)));
      pair.deliver_tagged({}, 7);
    }
    auto words = std::array<std::uint64_t, 16>{};
    words.fill(77);
    BOOST_TEST(fi_cq_read(pair.far.receives.get(), words.data(), 2) == 2);
    const auto second =
        std::array<std::uint64_t, 6>{2, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 0, 0, 8, 7};
    BOOST_TEST(words[0] == 1U);
    BOOST_TEST(std::memcmp(&words.at(size / 8), second.data(), size) == 0);
    BOOST_TEST(words.at(2 * size / 8) == 77U);
  }
}

BOOST_AUTO_TEST_CASE(with_selective_completion_the_counters_still_count_all) {
  const auto pair =
      fabric_pair{{.wait = FI_WAIT_UNSPEC, .bind_flags = FI_SELECTIVE_COMPLETION, .counts = true}};
  const auto& [near, far, to_far, to_near] = pair;
  for (int count = 0; count < 3; ++count) {
    ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 0, 0, mark(1)));
  }
  ok(fi_tsend(near.ep(), nullptr, 0, nullptr, to_far, 0, mark(1)));
  ok(fi_tinject(near.ep(), nullptr, 0, to_far, 0));
  pair.deliver_tagged({}, 0);
  ok(fi_cntr_wait(near.transmit_count.get(), 3, patience_ms()));
  ok(fi_cntr_wait(far.receive_count.get(), 3, patience_ms()));
  BOOST_TEST((fabric_node::is_empty(near.transmits) && fabric_node::is_empty(far.receives)));
  BOOST_TEST(fi_cntr_wait(far.receive_count.get(), 4, 1) == -FI_ETIMEDOUT);

  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 0, 0, mark(2)));
  pair.deliver_tagged(pattern({}), 0);
  BOOST_TEST(fi_cntr_wait(far.receive_count.get(), 4, patience_ms()) == -FI_EAVAIL);
  BOOST_TEST(fi_cntr_readerr(far.receive_count.get()) == 1U);
  BOOST_TEST(fabric_node::failure_in(far.receives).op_context == mark(2));
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 0, 0, mark(2)));
  ok(fi_tsend(near.ep(), pattern({}).data(), 8, nullptr, to_far, 0, nullptr));
  pair.deliver_tagged({}, 1);
  BOOST_TEST(fi_cntr_read(near.transmit_count.get()) == 6U); // A truncated one counts once.
  ok(fi_cntr_set(far.receive_count.get(), 10));
  ok(fi_cntr_add(far.receive_count.get(), 5));
  BOOST_TEST(fi_cntr_read(far.receive_count.get()) == 15U);
}

BOOST_AUTO_TEST_CASE(a_blocking_read_ends_at_an_entry_a_signal_or_its_time_out) {
  for (const auto kind : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    const auto pair = fabric_pair{{.wait = kind}};
    auto* queue = pair.far.receives.get();
    const auto read = [queue](int timeout_ms) {
      auto entry = fi_cq_tagged_entry{};
      return fi_cq_sread(queue, &entry, 1, nullptr, timeout_ms);
    };
    BOOST_TEST(read(2) == -FI_EAGAIN);
    auto waiting = std::async(std::launch::async, read, -1);
    ok(fi_cq_signal(queue));
    BOOST_TEST(waiting.get() == -FI_EAGAIN);
    ok(fi_trecv(pair.far.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr));
    waiting = std::async(std::launch::async, read, patience_ms());
    pair.deliver_tagged({}, 0);
    BOOST_TEST(waiting.get() == 1);
  }
}

BOOST_AUTO_TEST_CASE(a_descriptor_turns_readable_without_any_call_of_the_receivers) {
  const auto pair = fabric_pair{{.wait = FI_WAIT_FD}};
  auto* queue = &pair.far.receives->fid;
  auto watched = pollfd{-1, POLLIN, 0};
  ok(fi_control(queue, FI_GETWAIT, &watched.fd));
  const auto out = pattern({}, 4 * mib);
  for (int round = 0; round < 3; ++round) {
    auto in = byte_vector(out.size());
    ok(fi_trecv(pair.far.ep(), in.data(), in.size(), nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr));
    ok(fi_trywait(pair.far.fabric.get(), &queue, 1));
    BOOST_TEST(::poll(&watched, 1, 0) == 0);
    ok(fi_tsend(pair.near.ep(), out.data(), out.size(), nullptr, pair.to_far, 0, nullptr));
    BOOST_TEST(::poll(&watched, 1, patience_ms()) == 1); // Neither end makes a call meanwhile.
    BOOST_TEST(fi_trywait(pair.far.fabric.get(), &queue, 1) == -FI_EAGAIN);
    pair.far.received();
    pair.near.sent();
    BOOST_TEST((in == out));
  }
}

BOOST_AUTO_TEST_CASE(an_unread_queue_holds_up_operations_and_peers_and_loses_no_entry) {
  const auto pair = fabric_pair{};
  const auto& [near, far, to_far, to_near] = pair;
  constexpr std::uint64_t limit = 65536;
  std::uint64_t sent = 0;
  const auto write = [&] { return fi_inject_writedata(near.ep(), nullptr, 0, sent, to_far, 0, 0); };
  for (; sent < limit + 100; ++sent) {
    patiently(write);
  }
  eventually([&] {
    const auto status = fi_recv(far.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr);
    return status == -FI_EAGAIN;
  });
  std::uint64_t in_order = 0;
  while (in_order < sent && far.received().data == in_order) {
    ++in_order;
  }
  BOOST_TEST(in_order == sent);
}

BOOST_AUTO_TEST_CASE(an_event_queue_gives_back_what_the_program_writes) {
  const auto node = fabric_node{};
  auto attr = fi_eq_attr{};
  attr.flags = FI_WRITE;
  attr.wait_obj = FI_WAIT_UNSPEC;
  const auto queue = opened<fid_eq>(
      [&](auto made) { return fi_eq_open(node.fabric.get(), &attr, made, nullptr); });
  auto entry = fi_eq_entry{nullptr, mark(3), 4};
  constexpr auto size = static_cast<ssize_t>(sizeof entry);
  std::uint32_t kind = 0;
  BOOST_TEST(fi_eq_write(queue.get(), FI_AV_COMPLETE, &entry, sizeof entry, 0) == size);
  entry = {};
  BOOST_TEST(fi_eq_read(queue.get(), &kind, &entry, 8, 0) == -FI_ETOOSMALL);
  BOOST_TEST(fi_eq_read(queue.get(), &kind, &entry, sizeof entry, FI_PEEK) == size);
  BOOST_TEST(fi_eq_sread(queue.get(), &kind, &entry, sizeof entry, -1, 0) == size);
  BOOST_TEST((kind == FI_AV_COMPLETE && entry.data == 4));
  BOOST_TEST(fi_eq_sread(queue.get(), &kind, &entry, sizeof entry, 1, 0) == -FI_EAGAIN);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
