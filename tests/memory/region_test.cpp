#include <algorithm>

#include <boost/test/unit_test.hpp>

#include "api/runtime_core.hpp"
#include "memory/pages.hpp"
#include "memory/transfers.hpp"
#include "support/footprint.hpp"

namespace weft::test {
namespace {

runtime_options scalable_options() {
  auto options = test_options();
  options.domain.keys = key_mode::scalable;
  return options;
}

/// What the target would say to a peer that reads one byte through `named`.
errc lookup(const node& target, const region_descriptor& named) {
  auto& table = detail::runtime_core::of(*target).domains().first()->regions();
  return code_of(detail::region_cache{}.resolve(
      table, {named.incarnation, named.key, named.generation, named.address, 1},
      rights::remote_read, [](std::uint64_t /*holder*/) { return false; }));
}

struct two_modes {
  node basic;
  node scalable{scalable_options()};
  pages memory{4 * page};
};

BOOST_FIXTURE_TEST_SUITE(regions, two_modes)

BOOST_AUTO_TEST_CASE(peers_use_addresses_in_basic_mode_and_offsets_in_scalable) {
  const auto bytes = memory.bytes().subspan(10, 5000);
  const auto first = must(basic->register_region(bytes, {rights::all}));
  BOOST_TEST(first.descriptor().address == reinterpret_cast<std::uintptr_t>(bytes.data()));
  BOOST_TEST(first.descriptor().length == 5000U);
  BOOST_TEST(first.descriptor().key != must(basic->register_region(bytes)).descriptor().key);
  const auto second = must(scalable->register_region(bytes, {rights::all, 191}));
  BOOST_TEST(second.descriptor().address == 0U);
  BOOST_TEST(second.descriptor().key == 191U);
  BOOST_TEST(lookup(basic, first.descriptor()) == errc::none);
  BOOST_TEST(lookup(scalable, second.descriptor()) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_descriptor_packs_to_bytes_and_back) {
  const auto named = must(basic->register_region(memory.bytes(), {rights::atomic})).descriptor();
  auto packed = named.pack();
  BOOST_TEST((must(region_descriptor::unpack(packed)) == named));
  BOOST_TEST(code_of(region_descriptor::unpack(std::span{packed}.first(47))) ==
             errc::invalid_argument);
  packed[3] = std::byte{2};
  BOOST_TEST(code_of(region_descriptor::unpack(packed)) == errc::incompatible_peer);
  BOOST_TEST(code_of(region_descriptor::unpack(pattern({}, 48))) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_descriptor_dies_with_its_region_or_its_runtime_though_the_key_is_reused) {
  const auto options = region_options{rights::remote_read, 7};
  const auto first = must(scalable->register_region(memory.bytes(), options));
  const auto restarted = node{scalable_options()};
  const auto twin = must(restarted->register_region(memory.bytes(), options));
  BOOST_TEST(lookup(restarted, first.descriptor()) == errc::invalid_key);
  must(first.revoke().submit());
  const auto second = must(scalable->register_region(memory.bytes(), options));
  BOOST_TEST(lookup(scalable, first.descriptor()) == errc::invalid_key);
  BOOST_TEST(lookup(scalable, second.descriptor()) == errc::none);
}

BOOST_AUTO_TEST_CASE(bad_input_gets_its_own_error_and_takes_no_key) {
  const auto refusal = [&](std::span<std::byte> bytes, const region_options& options = {.key = 1}) {
    return code_of(scalable->register_region(bytes, options));
  };
  mprotect(memory.part(1).data(), page, PROT_READ);
  mprotect(memory.part(2).data(), page, PROT_NONE);
  BOOST_TEST(refusal(memory.part(0, 2)) == errc::read_only_memory);
  BOOST_TEST(refusal(memory.part(0, 2), {rights::remote_read, 1}) == errc::none);
  BOOST_TEST(refusal(memory.part(2, 2)) == errc::unmapped_memory);
  munmap(memory.part(2).data(), page);
  BOOST_TEST(refusal(memory.part(2, 2)) == errc::unmapped_memory);
  pages::map_over(memory.bytes());
  BOOST_TEST(refusal({memory.bytes().data(), ~std::size_t{9}}) == errc::length_overflow);
  BOOST_TEST(refusal({}) == errc::invalid_argument);
  BOOST_TEST(refusal(memory.bytes(), {.key = 192}) == errc::key_out_of_range);
  BOOST_TEST(refusal(memory.bytes(), {}) == errc::invalid_argument);
  BOOST_TEST(refusal(memory.bytes(), {.key = 1, .kind = memory_kind{1}}) == errc::invalid_argument);
  BOOST_TEST(code_of(basic->register_region(memory.bytes(), {.key = 1})) == errc::invalid_argument);
  BOOST_TEST(code_of(basic->allocate_region(~std::size_t{0})) == errc::length_overflow);
  const auto held = must(scalable->register_region(memory.bytes(), {.key = 1}));
  BOOST_TEST(refusal(memory.bytes()) == errc::key_in_use);
  BOOST_TEST(code_of(held.slice(page, 3 * page + 1)) == errc::out_of_bounds);
  BOOST_TEST(scalable.metric("weft_regions") == 1U);
}

BOOST_AUTO_TEST_CASE(allocations_never_overlap_and_join_up_again_when_freed) {
  auto random = seeded_random();
  const auto whole = must(basic->allocate_region(256 * kib));
  auto parts = std::vector<std::pair<region_slice, label>>{};
  std::size_t refusals = 0;
  for (std::uint32_t step = 0; step < 3000; ++step) {
    if (const auto part = whole.allocate(pick(random, 0, 9000))) {
      BOOST_TEST_REQUIRE(part->offset() % 64 == 0U);
      fill(part->bytes(), parts.emplace_back(*part, label{0, step}).second);
      continue;
    }
    ++refusals;
    std::swap(parts.at(pick(random, 0, parts.size() - 1)), parts.back());
    BOOST_TEST_REQUIRE(matches(parts.back().first.bytes(), parts.back().second));
    parts.pop_back();
  }
  parts.clear();
  BOOST_TEST(refusals > 0U);
  BOOST_TEST(must(whole.allocate(256 * kib)).bytes().data() == whole.bytes().data());
  BOOST_TEST(code_of(whole.allocate(256 * kib + 1)) == errc::limit_reached);
}

BOOST_AUTO_TEST_CASE(a_transfer_between_regions_bypasses_the_cache_and_survives_a_new_link) {
  auto link = transfers{basic, scalable};
  const auto source = must(basic->allocate_region(3 * mib, {rights::remote_read}));
  const auto target = must(scalable->allocate_region(3 * mib, {.key = 0}));
  for (std::size_t round = 1; round <= 3; ++round) {
    BOOST_TEST(link.arrives(source.bytes().subspan(round, 2 * mib + 5),
                            target.bytes().subspan(77, 2 * mib + 5)));
    link.peer.drop_link();
    basic.await(event_kind::resumed, round);
  }
  BOOST_TEST(lookup(basic, source.descriptor()) == errc::none);
  for (const auto* end : {&basic, &scalable}) {
    BOOST_TEST(end->metric("weft_cache_hits_total") + end->metric("weft_cache_misses_total") == 0U);
    BOOST_TEST((end->metric("weft_pinned_bytes", {{"holder", "regions"}}) >= 3 * mib) ==
               (transport_under_test() == transport::verbs));
  }
}

BOOST_AUTO_TEST_CASE(a_peer_on_this_host_maps_only_a_region_that_it_may_read_and_lets_go_of_it) {
  auto options = test_options();
  options.session_timeout = stretched(std::chrono::milliseconds{600});
  const auto sender = node{options};
  auto link = transfers{sender, basic};
  auto target = byte_vector(mib);
  BOOST_TEST(link.arrives(pages{mib}.bytes(), target)); // Both ends have then finished setting up.
  const auto before = footprint::now();
  for (const auto access : {rights::local, rights::remote_read}) {
    const auto source = must(sender->allocate_region(mib, {access}));
    BOOST_TEST(link.arrives(source.bytes(), target));
    const bool in_place = access == rights::remote_read && transport_under_test() == transport::shm;
    BOOST_TEST(footprint::now().shared_mappings - before.shared_mappings == (in_place ? 2 : 1));
  }
  before.await_return();
}

BOOST_AUTO_TEST_CASE(a_slice_keeps_its_memory_for_a_send_and_more_regions_than_slots_take_turns) {
  const auto peer = basic.connect(scalable.listen());
  pause(scalable, scalable.await(event_kind::connected).endpoint);
  for (std::uint32_t index = 0; index < 40; ++index) {
    const auto whole = must(basic->allocate_region(80 * kib, {rights::remote_read}));
    const auto part = must(whole.allocate(70 * kib));
    fill(part.bytes(), {0, index});
    must(peer.send(checked_id, part, outcome{}));
  }
  scalable.await(event_kind::connected).endpoint.resume_delivery();
  BOOST_TEST(scalable.await_messages(40).bytes == 40 * 70 * kib);
  eventually([&] { return basic.metric("weft_regions") == 0; });
  BOOST_TEST(basic.count(event_kind::degraded) == 0U);
}

BOOST_AUTO_TEST_CASE(read_only_memory_can_be_sent_with_a_region_or_without) {
  const auto source = pages{100 * kib};
  const auto peer = basic.connect(scalable.listen());
  for (std::uint32_t index = 0; index < 2; ++index) {
    mprotect(source.bytes().data(), source.bytes().size(), PROT_READ | PROT_WRITE);
    fill(source.bytes(), {0, index});
    mprotect(source.bytes().data(), source.bytes().size(), PROT_READ);
    const auto held =
        must(basic->register_region(index == 0 ? memory.bytes() : source.bytes(), {rights::none}));
    BOOST_TEST(!deliver(peer, checked_id, source.bytes()));
  }
  BOOST_TEST(scalable.await_messages(2).messages == 2U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
