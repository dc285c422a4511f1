// Messages that are sent from several buffers, and received into several.

#include <sys/mman.h>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "memory/pages.hpp"
#include "operations/rig.hpp"

namespace weft::test {
namespace {

/// `count` buffers of their own that hold `bytes` between them.
struct split_bytes {
  split_bytes(std::span<const std::byte> bytes, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
      const auto piece = bytes.first(bytes.size() / (count - index));
      pieces.emplace_back(piece.begin(), piece.end());
      bytes = bytes.subspan(piece.size());
    }
  }

  [[nodiscard]] buffer_list<std::byte> list() {
    return must(buffer_list<std::byte>::of(
        std::vector<std::span<std::byte>>(pieces.begin(), pieces.end())));
  }

  [[nodiscard]] byte_vector joined() const {
    auto all = byte_vector{};
    for (const auto& piece : pieces) {
      all.insert(all.end(), piece.begin(), piece.end());
    }
    return all;
  }

  std::vector<byte_vector> pieces;
};

const auto list_sizes = boost::unit_test::data::make<std::size_t>({100, 300 * kib});

BOOST_FIXTURE_TEST_SUITE(buffer_lists, region_pair)

BOOST_DATA_TEST_CASE(a_list_is_a_source_and_a_target_for_every_operation,
                     list_sizes* boost::unit_test::data::make<std::size_t>({3, 700}), size, count) {
  const auto sent = pattern({}, size);
  auto source = split_bytes{sent, count};
  must(to_server.deliver(checked_id, source.list()).wait());
  BOOST_TEST(server.await_messages(1).bytes == size);
  server->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  BOOST_TEST(
      std::ranges::equal(must(to_server.call(spare_id, source.list()).wait()).bytes(), sent));
  must(to_server.put(source.list(), remote, 5).wait());
  auto target = split_bytes{byte_vector(size), count + 1};
  must(to_server.get(target.list(), remote, 5).wait());
  BOOST_TEST((target.joined() == sent));
}

BOOST_DATA_TEST_CASE(a_receive_fills_its_buffers_in_turn_whenever_it_is_posted,
                     list_sizes* boost::unit_test::data::make({"before", "after", "deferred",
                                                               "claimed"}),
                     size, when) {
  const auto posted = std::string{when};
  auto due = pattern({}, size);
  auto source = split_bytes{due, 4};
  auto target = split_bytes{byte_vector(size + 50, untouched), 7};
  due.resize(size + 50, untouched);
  if (posted == "deferred") {
    server->set_large_unexpected(large_unexpected::leave_at_sender);
  }
  auto receiving = std::optional<started<receipt>>{};
  if (posted == "before") {
    receiving.emplace(server->receive_tagged({1}, target.list()));
  }
  const auto sending = started{to_server.send_tagged(1, source.list())};
  must(to_server.deliver(checked_id, pattern({})).wait());
  if (!receiving) {
    receiving.emplace(posted == "claimed"
                          ? server->claim(tag_pattern{1}).value().receive(target.list())
                          : server->receive_tagged({1}, target.list()));
  }
  BOOST_TEST(must(receiving->wait()).size == size);
  BOOST_TEST(sending.code() == errc::none);
  BOOST_TEST((target.joined() == due));
}

BOOST_AUTO_TEST_CASE(a_list_that_is_too_short_truncates) {
  auto target = split_bytes{byte_vector(99), 3};
  const auto receiving = started{server->receive(target.list())};
  BOOST_TEST(code_of(to_server.post(pattern({}, 100)).wait()) == errc::truncated);
  BOOST_TEST(receiving.code() == errc::truncated);
}

BOOST_AUTO_TEST_CASE(the_owner_is_kept_for_as_long_as_the_bytes_are_needed) {
  auto bytes = std::make_shared<byte_vector>(pattern({}, 2 * mib));
  const auto weak = std::weak_ptr{bytes};
  const auto all = std::span<const std::byte>{*bytes};
  pause(server, to_client);
  must(to_server
           .deliver(checked_id, must(buffer_list<const std::byte>::of(
                                    std::array{all.first(9), all.subspan(9)}, std::move(bytes))))
           .submit());
  await_arrival();
  BOOST_TEST(!weak.expired());
  to_client.resume_delivery();
  BOOST_TEST(server.await_messages(1).bytes == 2 * mib);
  eventually([&] { return weak.expired(); });
}

BOOST_AUTO_TEST_CASE(unreadable_memory_is_refused_with_its_index) {
  const auto local = pages{2 * page};
  BOOST_REQUIRE(mprotect(&local.bytes()[page], page, PROT_NONE) == 0);
  const auto spans = std::array<std::span<const std::byte>, 3>{
      local.bytes().first(8), {}, local.bytes().subspan(page - 1, 2)};
  const auto why = error_of(buffer_list<const std::byte>::of(spans));
  BOOST_TEST((why.code() == errc::unmapped_memory && why.message().starts_with("buffer 2: ")));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
