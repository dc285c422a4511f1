// fi_mr, fi_rma and fi_atomic.

#include <algorithm>
#include <array>
#include <limits>

#include "libfabric/rig.hpp"

namespace weft::test {
namespace {

constexpr std::uint64_t wide_key = 0xfedc'ba98'7654'3210;

struct exposing_pair : fabric_pair {
  explicit exposing_pair(const fabric_setup& setup = {}) : fabric_pair{setup} {}

  byte_vector memory = byte_vector(300 * kib);
  owned<fid_mr> region = far.expose(memory, wide_key);
};

template <class T>
T result_of(fi_op op, T target, T operand) {
  using bits = std::make_unsigned_t<T>;
  switch (op) {
    case FI_MIN: return std::min(target, operand);
    case FI_MAX: return std::max(target, operand);
    case FI_SUM: return static_cast<T>(static_cast<bits>(target) + static_cast<bits>(operand));
    case FI_BOR: return target | operand;
    case FI_BAND: return target & operand;
    case FI_BXOR: return target ^ operand;
    case FI_ATOMIC_READ: return target;
    default: return operand;
  }
}

template <class T>
void check_atomics(const fabric_pair& pair, fi_datatype type) {
  using words = std::array<T, 3>;
  const auto before = words{5, static_cast<T>(-3), std::numeric_limits<T>::max()};
  const auto operands = words{static_cast<T>(-9), 6, 1};
  auto target = before;
  auto found = words{};
  const auto region = pair.far.expose(std::as_writable_bytes(std::span{target}), 1);
  auto* ep = pair.near.ep();
  for (const auto op :
       {FI_MIN, FI_MAX, FI_SUM, FI_BOR, FI_BAND, FI_BXOR, FI_ATOMIC_WRITE, FI_ATOMIC_READ}) {
    auto after = words{};
    std::ranges::transform(before, operands, after.begin(),
                           [op](T left, T right) { return result_of(op, left, right); });
    const auto reset = [&] {
      ok(fi_inject_atomic(ep, before.data(), 3, pair.to_far, 0, 1, type, FI_ATOMIC_WRITE));
    };
    const auto read_back = [&] {
      auto now = words{};
      ok(fi_fetch_atomic(ep, nullptr, 3, nullptr, now.data(), nullptr, pair.to_far, 0, 1, type,
                         FI_ATOMIC_READ, nullptr));
      pair.near.sent();
      return now;
    };
    reset();
    ok(fi_fetch_atomic(ep, operands.data(), 3, nullptr, found.data(), nullptr, pair.to_far, 0, 1,
                       type, op, nullptr));
    BOOST_TEST(pair.near.sent().flags == (FI_ATOMIC | FI_READ));
    BOOST_TEST((found == before && read_back() == after), "op " << op);
    if (op != FI_ATOMIC_READ) {
      reset();
      ok(fi_atomic(ep, operands.data(), 3, nullptr, pair.to_far, 0, 1, type, op, nullptr));
      BOOST_TEST(pair.near.sent().flags == (FI_ATOMIC | FI_WRITE));
      BOOST_TEST((read_back() == after), "op " << op);
    }
  }
  const auto expected = words{5, 0, before[2]};
  ok(fi_compare_atomic(ep, operands.data(), 3, nullptr, expected.data(), nullptr, found.data(),
                       nullptr, pair.to_far, 0, 1, type, FI_CSWAP, nullptr));
  pair.near.sent();
  BOOST_TEST((found == before && target == words{operands[0], before[1], operands[2]}));
}

BOOST_FIXTURE_TEST_SUITE(remote_access, exposing_pair)

BOOST_AUTO_TEST_CASE(writes_and_reads_name_a_region_by_its_key_and_an_offset) {
  for (const auto size : {std::size_t{24}, 200 * kib}) {
    const auto out = pattern({1, 1}, size);
    auto in = byte_vector(size);
    ok(fi_write(near.ep(), out.data(), size, nullptr, to_far, 64, wide_key, mark(1)));
    const auto written = near.sent();
    BOOST_TEST((written.op_context == mark(1) && written.flags == (FI_RMA | FI_WRITE)));
    ok(fi_read(near.ep(), in.data(), size, nullptr, to_far, 64, wide_key, nullptr));
    BOOST_TEST(near.sent().flags == (FI_RMA | FI_READ));
    BOOST_TEST((in == out));
  }
  BOOST_TEST(fabric_node::is_empty(far.receives));
}

BOOST_AUTO_TEST_CASE(an_empty_access_does_not_wait_for_a_message_that_has_no_receive) {
  ok(fi_send(near.ep(), memory.data(), memory.size(), nullptr, to_far, mark(1)));
  const auto empty = far.expose({}, 3);
  ok(fi_write(near.ep(), nullptr, 0, nullptr, to_far, 0, 3, mark(2)));
  BOOST_TEST(near.sent().op_context == mark(2));
  auto in = byte_vector(memory.size());
  ok(fi_recv(far.ep(), in.data(), in.size(), nullptr, to_near, nullptr));
  far.received();
  BOOST_TEST(near.sent().op_context == mark(1));
}

BOOST_AUTO_TEST_CASE(local_and_remote_ranges_are_paired_wherever_each_ends) {
  const auto out = pattern({2, 2}, 200 * kib);
  auto in = byte_vector(out.size());
  const auto remote = std::array{fi_rma_iov{200 * kib, 50 * kib, wide_key},
                                 fi_rma_iov{0, 0, wide_key}, fi_rma_iov{8, 150 * kib, wide_key}};
  const auto sources = backwards(out, 16);
  const auto targets = backwards(in, 3);
  auto message = fi_msg_rma{sources.data(), nullptr, 16, to_far, remote.data(), 3, nullptr, 0};
  ok(fi_writemsg(near.ep(), &message, 0));
  near.sent();
  message.msg_iov = targets.data();
  message.iov_count = 3;
  ok(fi_readmsg(near.ep(), &message, 0));
  near.sent();
  BOOST_TEST((joined(targets) == joined(sources)));
  message.rma_iov_count = 1;
  BOOST_TEST(fi_readmsg(near.ep(), &message, 0) == -FI_EINVAL);
}

BOOST_AUTO_TEST_CASE(remote_data_is_told_only_once_its_write_has_landed) {
  const auto out = pattern({3, 3}, 200 * kib);
  ok(fi_writedata(near.ep(), out.data(), out.size(), nullptr, 40, to_far, 0, 1234, nullptr));
  BOOST_TEST(fabric_node::failure_in(near.transmits).err == FI_EKEYREJECTED);
  ok(fi_writedata(near.ep(), out.data(), out.size(), nullptr, 41, to_far, 0, wide_key, nullptr));
  const auto got = far.received();
  BOOST_TEST(matches(std::span{memory}.first(out.size()), {3, 3}));
  BOOST_TEST(got.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA));
  BOOST_TEST((got.data == 41 && got.len == out.size() && got.source == to_near));
  near.sent();
  ok(fi_inject_writedata(near.ep(), out.data(), 8, 42, to_far, 0, wide_key));
  BOOST_TEST(far.received().data == 42U);
}

BOOST_AUTO_TEST_CASE(an_access_that_its_region_does_not_allow_fails_with_an_entry) {
  auto word = byte_vector(8);
  const auto code_of_write = [&](std::uint64_t offset, std::uint64_t key) {
    ok(fi_write(near.ep(), word.data(), 8, nullptr, to_far, offset, key, mark(5)));
    const auto failed = fabric_node::failure_in(near.transmits);
    BOOST_TEST(failed.op_context == mark(5));
    return failed.err;
  };
  const auto read_only = far.expose(memory, 2, FI_REMOTE_READ);
  BOOST_TEST(code_of_write(0, 2) == FI_EACCES);
  BOOST_TEST(code_of_write(memory.size() - 7, wide_key) == FI_EACCES);
  fid_mr* second = nullptr;
  BOOST_TEST(fi_mr_reg(far.domain.get(), word.data(), 8, FI_REMOTE_READ, 0, 2, 0, &second,
                       nullptr) == -FI_ENOKEY);
  region.reset();
  BOOST_TEST(code_of_write(0, wide_key) == FI_EKEYREJECTED);
  ok(fi_inject_write(near.ep(), word.data(), 8, to_far, 0, wide_key));
  BOOST_TEST(fabric_node::failure_in(near.transmits).op_context == mark(99)); // The endpoint's.
}

BOOST_AUTO_TEST_CASE(a_key_that_is_used_again_names_the_new_region_at_every_endpoint) {
  const auto later = far.open_endpoint();
  const auto to_later = near.insert(fabric_node::name_of(later.get()));
  for (std::uint32_t round = 0; round < 3; ++round) {
    auto bytes = pattern({4, round}, 64);
    const auto brief = far.expose(bytes, 7);
    for (const auto peer : {to_far, to_later, to_far}) {
      auto in = byte_vector(64);
      ok(fi_read(near.ep(), in.data(), 64, nullptr, peer, 0, 7, nullptr));
      near.sent();
      BOOST_TEST(matches(in, {4, round}));
    }
  }
}

BOOST_AUTO_TEST_CASE(basic_registration_picks_keys_and_uses_virtual_addresses) {
  const auto pair = exposing_pair{{.adjust_hints = [](fi_info& hints) {
    hints.domain_attr->mr_mode = FI_MR_BASIC;
    hints.tx_attr->msg_order = FI_ORDER_RAW;
  }}};
  const auto out = pattern({5, 5}, 200 * kib);
  auto in = byte_vector(out.size());
  const auto key = fi_mr_key(pair.region.get());
  const auto address = reinterpret_cast<std::uintptr_t>(pair.memory.data());
  ok(fi_write(pair.near.ep(), out.data(), out.size(), nullptr, pair.to_far, address, key, nullptr));
  ok(fi_read(pair.near.ep(), in.data(), in.size(), nullptr, pair.to_far, address, key, nullptr));
  pair.near.sent();
  pair.near.sent();
  BOOST_TEST((key != wide_key && in == out));
}

BOOST_AUTO_TEST_CASE(each_atomic_that_is_claimed_gives_the_right_words) {
  check_atomics<std::int32_t>(*this, FI_INT32);
  check_atomics<std::uint32_t>(*this, FI_UINT32);
  check_atomics<std::int64_t>(*this, FI_INT64);
  check_atomics<std::uint64_t>(*this, FI_UINT64);
}

BOOST_AUTO_TEST_CASE(other_atomics_and_longer_vectors_are_refused) {
  auto attr = fi_atomic_attr{};
  std::size_t count = 0;
  ok(fi_query_atomic(near.domain.get(), FI_UINT32, FI_CSWAP, &attr, FI_COMPARE_ATOMIC));
  BOOST_TEST((attr.count == 256 && attr.size == 4));
  BOOST_TEST(fi_query_atomic(near.domain.get(), FI_DOUBLE, FI_SUM, &attr, 0) == -FI_EOPNOTSUPP);
  BOOST_TEST(fi_atomicvalid(near.ep(), FI_UINT64, FI_ATOMIC_READ, &count) == -FI_EOPNOTSUPP);
  BOOST_TEST(fi_compare_atomicvalid(near.ep(), FI_UINT64, FI_MSWAP, &count) == -FI_EOPNOTSUPP);
  const auto ones = std::vector<std::uint64_t>(257, 1);
  const auto apply = [&](std::size_t words, fi_op op) {
    return fi_atomic(near.ep(), ones.data(), words, nullptr, to_far, 0, wide_key, FI_UINT64, op,
                     nullptr);
  };
  BOOST_TEST(fi_inject_atomic(near.ep(), nullptr, 1, to_far, 0, wide_key, FI_UINT64, FI_SUM) ==
             -FI_EFAULT);
  BOOST_TEST(apply(1, FI_PROD) == -FI_EOPNOTSUPP);
  BOOST_TEST(apply(257, FI_SUM) == -FI_EMSGSIZE);
  ok(apply(256, FI_SUM));
  near.sent();
  BOOST_TEST(std::ranges::count(memory, std::byte{1}) == 256);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
