// fi_msg and fi_tagged.

#include <array>
#include <thread>

#include "libfabric/rig.hpp"

namespace weft::test {
namespace {

constexpr auto message_sizes = std::array<std::size_t, 5>{0, 24, 16 * kib, 40 * kib, mib + 8};

void peek(const fabric_node& at, fi_addr_t from, std::uint64_t tag, void* context,
          std::uint64_t flags, std::span<std::byte> buffer = {}) {
  const auto iov = iov_over(buffer);
  const auto message = fi_msg_tagged{&iov, nullptr, 1, from, tag, 0, context, 0};
  ok(fi_trecvmsg(at.ep(), &message, flags));
}

void post_multi(const fabric_node& at, std::span<std::byte> buffer, void* context,
                fi_addr_t from = FI_ADDR_UNSPEC) {
  const auto iov = iov_over(buffer);
  const auto message = fi_msg{&iov, nullptr, 1, from, context, 0};
  ok(fi_recvmsg(at.ep(), &message, FI_MULTI_RECV));
}

BOOST_FIXTURE_TEST_SUITE(messages, fabric_pair)

BOOST_AUTO_TEST_CASE(each_form_carries_its_bytes_tag_data_and_source) {
  for (const auto size : message_sizes) {
    const auto out = pattern({1, 2}, size);
    const auto iov = iov_over(out);
    const auto plain = fi_msg{&iov, nullptr, 1, to_far, mark(1), 5};
    const auto tagged = fi_msg_tagged{&iov, nullptr, 1, to_far, 7, 0, mark(1), 5};
    auto* ep = near.ep();
    const auto check = [&](std::uint64_t kind, bool is_inject,
                           const std::function<ssize_t()>& send) {
      if (is_inject && size > 16 * kib) {
        BOOST_TEST(send() == -FI_EMSGSIZE);
        return;
      }
      const bool has_tag = (kind & FI_TAGGED) != 0;
      auto in = byte_vector(size + 1);
      ok(has_tag ? fi_trecv(far.ep(), in.data(), in.size(), nullptr, FI_ADDR_UNSPEC, 4, 3, mark(2))
                 : fi_recv(far.ep(), in.data(), in.size(), nullptr, to_near, mark(2)));
      patiently(send);
      const auto got = far.received();
      BOOST_TEST((got.op_context == mark(2) && got.len == size && got.source == to_near));
      BOOST_TEST(got.flags == (kind | FI_RECV));
      BOOST_TEST(got.tag == (has_tag ? 7U : 0U));
      BOOST_TEST(got.data == ((kind & FI_REMOTE_CQ_DATA) != 0 ? 5U : 0U));
      BOOST_TEST(std::ranges::equal(out, std::span{in}.first(size)));
      if (!is_inject) {
        const auto done = near.sent();
        BOOST_TEST(
            (done.op_context == mark(1) && done.flags == ((kind & ~FI_REMOTE_CQ_DATA) | FI_SEND)));
      }
    };
    constexpr auto data = FI_REMOTE_CQ_DATA;
    const auto* at = out.data();
    check(FI_MSG, false, [&] { return fi_send(ep, at, size, nullptr, to_far, mark(1)); });
    check(FI_MSG, false, [&] { return fi_sendv(ep, &iov, nullptr, 1, to_far, mark(1)); });
    check(FI_MSG | data, false, [&] { return fi_sendmsg(ep, &plain, data); });
    check(FI_MSG | data, false,
          [&] { return fi_senddata(ep, at, size, nullptr, 5, to_far, mark(1)); });
    check(FI_MSG, true, [&] { return fi_inject(ep, at, size, to_far); });
    check(FI_MSG | data, true, [&] { return fi_injectdata(ep, at, size, 5, to_far); });
    check(FI_TAGGED, false, [&] { return fi_tsend(ep, at, size, nullptr, to_far, 7, mark(1)); });
    check(FI_TAGGED, false, [&] { return fi_tsendv(ep, &iov, nullptr, 1, to_far, 7, mark(1)); });
    check(FI_TAGGED, false, [&] { return fi_tsendmsg(ep, &tagged, FI_TRANSMIT_COMPLETE); });
    check(FI_TAGGED | data, false,
          [&] { return fi_tsenddata(ep, at, size, nullptr, 5, to_far, 7, mark(1)); });
    check(FI_TAGGED, true, [&] { return fi_tinject(ep, at, size, to_far, 7); });
    check(FI_TAGGED | data, true, [&] { return fi_tinjectdata(ep, at, size, 5, to_far, 7); });
  }
  BOOST_TEST(fabric_node::is_empty(near.transmits));
}

BOOST_AUTO_TEST_CASE(the_two_ends_may_divide_a_message_differently) {
  for (const auto size : message_sizes) {
    const auto out = pattern({3, 4}, size);
    auto in = byte_vector(size);
    const auto sources = backwards(out, 16);
    const auto targets = backwards(in, 5);
    ok(fi_sendv(near.ep(), sources.data(), nullptr, sources.size(), to_far, nullptr));
    ok(fi_recvv(far.ep(), targets.data(), nullptr, targets.size(), FI_ADDR_UNSPEC, nullptr));
    BOOST_TEST(far.received().len == size);
    near.sent();
    BOOST_TEST((joined(targets) == joined(sources)));
  }
}

BOOST_AUTO_TEST_CASE(with_the_inject_flag_the_buffer_is_free_at_once_and_there_is_an_entry) {
  auto bytes = pattern({6, 6}, 16 * kib);
  const auto iov = iov_over(bytes);
  const auto message = fi_msg{&iov, nullptr, 1, to_far, mark(1), 0};
  ok(fi_sendmsg(near.ep(), &message, FI_INJECT | FI_DELIVERY_COMPLETE));
  fill(bytes, {});
  BOOST_TEST(near.sent().op_context == mark(1));
  ok(fi_recv(far.ep(), bytes.data(), bytes.size(), nullptr, to_near, nullptr));
  far.received();
  BOOST_TEST(matches(bytes, {6, 6}));
}

BOOST_AUTO_TEST_CASE(more_unexpected_messages_than_wefts_own_default_budget_hold_nothing_up) {
  const auto bytes = pattern({}, 60 * kib);
  for (int count = 0; count < 1200; ++count) {
    patiently([&] {
      return fi_tsend(near.ep(), bytes.data(), bytes.size(), nullptr, to_far, 1, nullptr);
    });
    near.sent();
  }
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, 2, 0, nullptr));
  patiently([&] { return fi_tinject(near.ep(), nullptr, 0, to_far, 2); });
  BOOST_TEST(far.received().tag == 2U);
}

BOOST_AUTO_TEST_CASE(a_bad_call_is_refused_and_sends_nothing) {
  const auto bytes = pattern({}, 64);
  const auto parts = backwards(bytes, 17);
  const auto message = fi_msg{parts.data(), nullptr, 1, to_far, nullptr, 0};
  BOOST_TEST(fi_sendv(near.ep(), parts.data(), nullptr, 17, to_far, nullptr) == -FI_EINVAL);
  BOOST_TEST(fi_sendmsg(near.ep(), &message, FI_MATCH_COMPLETE) == -FI_EBADFLAGS);
  BOOST_TEST(fi_inject(near.ep(), bytes.data(), 8, to_far + 1) == -FI_EINVAL);
  BOOST_TEST(fi_inject(near.ep(), bytes.data(), 8, FI_ADDR_UNSPEC) == -FI_EINVAL);
  // mpi4py's tests found that Open MPI passes these.
  BOOST_TEST(fi_inject(near.ep(), nullptr, 8, to_far) == -FI_EFAULT);
  BOOST_TEST(fi_recv(far.ep(), nullptr, 8, nullptr, to_near, nullptr) == -FI_EFAULT);
  ok(fi_inject(near.ep(), nullptr, 0, to_far));
  ok(fi_recv(far.ep(), nullptr, 0, nullptr, to_near, nullptr));
  BOOST_TEST(far.received().len == 0U);
}

BOOST_AUTO_TEST_CASE(a_directed_receive_takes_only_its_peers_message_even_its_own) {
  const auto third = fabric_node{{.addresses = FI_AV_MAP}};
  ok(fi_tinjectdata(third.ep(), nullptr, 0, 30, third.insert(far), 1));
  ok(fi_tinjectdata(near.ep(), nullptr, 0, 10, to_far, 1));
  const auto to_self = far.insert(far);
  ok(fi_tinjectdata(far.ep(), nullptr, 0, 20, to_self, 1));
  for (const auto& [from, data] : {std::pair{to_self, 20U}, std::pair{to_near, 10U}}) {
    ok(fi_trecv(far.ep(), nullptr, 0, nullptr, from, 1, 0, nullptr));
    const auto got = far.received();
    BOOST_TEST((got.data == data && got.source == from));
  }
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  BOOST_TEST(far.received().source == FI_ADDR_NOTAVAIL);

  const auto to_third = far.insert(third);
  ok(fi_tinject(third.ep(), nullptr, 0, 0, 1));
  ok(fi_trecv(far.ep(), nullptr, 0, nullptr, to_third, 1, 0, nullptr));
  BOOST_TEST(far.received().source == to_third);
}

BOOST_AUTO_TEST_CASE(two_that_dial_at_once_still_match_receives_in_the_order_of_posting) {
  for (std::size_t round = 0; round < scaled(100); ++round) {
    const auto pair = fabric_pair{};
    const auto begin = [](const fabric_node& self, fi_addr_t other) {
      return std::jthread{[ep = self.ep(), other] {
        fi_trecv(ep, nullptr, 0, nullptr, other, 0, 0, mark(1));
        fi_trecv(ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, 0, mark(2));
        fi_tinjectdata(ep, nullptr, 0, 1, other, 0);
        fi_tinjectdata(ep, nullptr, 0, 2, other, 0);
      }};
    };
    std::ignore = std::array{begin(pair.near, pair.to_far), begin(pair.far, pair.to_near)};
    for (const auto* side : {&pair.near, &pair.near, &pair.far, &pair.far}) {
      const auto got = side->received();
      BOOST_TEST(got.op_context == mark(got.data));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_receive_that_is_too_small_fails_with_the_tag_and_the_overflow) {
  for (const auto size : {std::size_t{100}, mib}) {
    const auto out = pattern({}, size);
    auto in = byte_vector(40);
    ok(fi_trecv(far.ep(), in.data(), in.size(), nullptr, to_near, 0, ~0ULL, mark(2)));
    deliver_tagged(out, 8);
    const auto failed = fabric_node::failure_in(far.receives);
    BOOST_TEST((failed.err == FI_ETRUNC && failed.op_context == mark(2)));
    BOOST_TEST((failed.tag == 8 && failed.data == 9 && failed.len + failed.olen == size));
    BOOST_TEST(
        std::ranges::equal(std::span{in}.first(failed.len), std::span{out}.first(failed.len)));
    BOOST_TEST((failed.len == 40 || size == mib));
  }
}

BOOST_AUTO_TEST_CASE(a_peek_leaves_claims_or_discards_a_message) {
  peek(far, to_near, 1, mark(1), FI_PEEK);
  BOOST_TEST(fabric_node::failure_in(far.receives).err == FI_ENOMSG);
  const auto large = pattern({5, 5}, mib);
  ok(fi_tsend(near.ep(), large.data(), large.size(), nullptr, to_far, 1, nullptr));
  for (const std::uint64_t tag : {2U, 3U}) {
    deliver_tagged(pattern({}), tag);
  }
  peek(far, to_near, 1, mark(1), FI_PEEK);
  BOOST_TEST(far.received().len == mib);
  peek(far, FI_ADDR_UNSPEC, 1, mark(1), FI_PEEK | FI_CLAIM);
  BOOST_TEST(far.received().source == to_near);
  peek(far, to_near, 2, mark(2), FI_PEEK | FI_DISCARD);
  BOOST_TEST(far.received().data == 3U);
  peek(far, to_near, 3, mark(3), FI_PEEK | FI_CLAIM);
  far.received();
  for (const std::uint64_t tag : {1U, 2U, 3U}) {
    peek(far, to_near, tag, mark(4), FI_PEEK);
    BOOST_TEST(fabric_node::failure_in(far.receives).err == FI_ENOMSG);
  }
  peek(far, to_near, 0, mark(3), FI_CLAIM | FI_DISCARD);
  BOOST_TEST(far.received().op_context == mark(3));
  auto in = byte_vector(mib);
  peek(far, to_near, 0, mark(1), FI_CLAIM, in);
  BOOST_TEST(far.received().tag == 1U);
  BOOST_TEST((in == large));
  near.sent();
}

BOOST_AUTO_TEST_CASE(a_cancelled_receive_gets_no_message) {
  for (const std::uintptr_t number : {1U, 2U, 3U}) {
    ok(fi_trecv(far.ep(), nullptr, 0, nullptr, number == 1 ? to_near : FI_ADDR_UNSPEC, 0, 0,
                mark(number)));
  }
  for (const std::uintptr_t number : {2U, 1U}) {
    ok(fi_cancel(&far.ep()->fid, mark(number)));
    const auto failed = fabric_node::failure_in(far.receives);
    BOOST_TEST((failed.err == FI_ECANCELED && failed.op_context == mark(number)));
  }
  deliver_tagged({}, 0);
  ok(fi_cancel(&far.ep()->fid, mark(3)));
  BOOST_TEST(far.received().op_context == mark(3));
  BOOST_TEST(fabric_node::is_empty(far.receives));
}

BOOST_AUTO_TEST_CASE(multi_receive_buffers_fill_in_turn_and_keep_their_place_among_receives) {
  const auto least = std::size_t{32};
  ok(fi_setopt(&far.ep()->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
  auto buffers = std::array{byte_vector(100), byte_vector(32), byte_vector(70)};
  post_multi(far, buffers[0], mark(10));
  ok(fi_recv(far.ep(), buffers[1].data(), 32, nullptr, FI_ADDR_UNSPEC, mark(11)));
  post_multi(far, buffers[2], mark(12), to_near);
  struct landing {
    std::size_t buffer, offset;
    bool releases;
  };
  const auto expected = {landing{0, 0, false}, {0, 24, false}, {0, 48, true},
                         {1, 0, false},        {2, 0, false},  {2, 24, true}};
  for (std::uint32_t index = 0; index < expected.size(); ++index) {
    ok(fi_inject(near.ep(), pattern({0, index}, 24).data(), 24, to_far));
  }
  std::uint32_t index = 0;
  for (const auto& [buffer, offset, releases] : expected) {
    const auto got = far.received();
    const auto place = std::span{buffers.at(buffer)}.subspan(offset, 24);
    BOOST_TEST(got.op_context == mark(10 + buffer));
    BOOST_TEST(((got.flags & FI_MULTI_RECV) != 0) == releases);
    BOOST_TEST((buffer == 1 || got.buf == place.data()));
    BOOST_TEST(matches(place, {0, index++}));
  }
}

BOOST_AUTO_TEST_CASE(
    a_multi_receive_buffer_is_released_by_a_cancel_or_a_message_that_does_not_fit) {
  auto buffers = std::array{byte_vector(128), byte_vector(128), byte_vector(128)};
  for (std::uintptr_t index = 0; index < buffers.size(); ++index) {
    post_multi(far, buffers.at(index), mark(1 + index));
  }
  for (const std::uintptr_t number : {2U, 1U}) {
    ok(fi_cancel(&far.ep()->fid, mark(number)));
    const auto failed = fabric_node::failure_in(far.receives);
    BOOST_TEST((failed.err == FI_ECANCELED && failed.op_context == mark(number)));
  }
  ok(fi_inject(near.ep(), pattern({}, 200).data(), 200, to_far));
  const auto failed = fabric_node::failure_in(far.receives);
  BOOST_TEST((failed.err == FI_ETRUNC && failed.olen == 72 && (failed.flags & FI_MULTI_RECV) != 0));
}

BOOST_AUTO_TEST_CASE(threads_share_an_endpoint_and_its_queues) {
  constexpr std::size_t threads = 3;
  const auto count = scaled(4000);
  auto taken = std::atomic<std::size_t>{0};
  auto wrong = std::atomic<std::size_t>{0};
  const auto work = [&](std::uint64_t tag) {
    const auto read_some = [&] {
      auto entry = fi_cq_tagged_entry{};
      if (fi_cq_read(far.receives.get(), &entry, 1) == 1) {
        wrong += entry.op_context != mark(entry.data) ? 1 : 0;
        ++taken;
      }
    };
    for (std::uintptr_t number = 1; number <= count; ++number) {
      patiently(
          [&] { return fi_trecv(far.ep(), nullptr, 0, nullptr, to_near, tag, 0, mark(number)); });
      patiently(
          [&] { return read_some(), fi_tinjectdata(near.ep(), nullptr, 0, number, to_far, tag); });
    }
    eventually([&] { return read_some(), taken == threads * count; });
  };
  std::ignore = std::array{std::jthread{work, 0}, std::jthread{work, 1}, std::jthread{work, 2}};
  BOOST_TEST(wrong == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
