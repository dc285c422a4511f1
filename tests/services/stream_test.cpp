#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

constexpr auto chunks = stream_method<byte_vector, byte_vector>{20, "test.chunks"};
using chunk_stream = decltype(chunks)::client;

task<> echo_items(chunk_stream served) {
  while (auto item = (co_await served.read()).value()) {
    must(co_await served.write(std::move(*item)));
  }
}

task<> write_items(chunk_stream end, std::vector<std::size_t> sizes) {
  for (std::uint32_t index = 0; const auto size : sizes) {
    must(co_await end.write(pattern({0, index++}, size)));
  }
}

/// Gives the sizes, and how the stream ended.
std::pair<std::vector<std::size_t>, error> read_items(const chunk_stream& end) {
  auto sizes = std::vector<std::size_t>{};
  auto item = end.read().wait();
  for (; item && *item; item = end.read().wait()) {
    BOOST_TEST_REQUIRE(matches(**item, {0, static_cast<std::uint32_t>(sizes.size())}));
    sizes.push_back((*item)->size());
  }
  return {sizes, error_of(item)};
}

/// Hands the server's end of each stream to the test.
struct stream_pair : connected_pair {
  explicit stream_pair(const stream_limits& limits = {}, const connect_options& dialling = {})
      : connected_pair{test_options(), dialling} {
    serve(
        *server, chunks,
        [all = served](const chunk_stream& end) {
          all.with([&](auto& list) { list.push_back(end); });
        },
        {}, limits);
  }

  [[nodiscard]] std::pair<chunk_stream, chunk_stream> open(
      const operation_options& options = {}) const {
    const auto near = must(open_stream(to_server, chunks, options));
    const auto far = served.until([](const auto& list) { return !list.empty(); }).front();
    served.set({});
    return {near, far};
  }

  watched<std::vector<chunk_stream>> served;
};

BOOST_FIXTURE_TEST_SUITE(streams, stream_pair)

BOOST_AUTO_TEST_CASE(items_of_any_size_go_both_ways_in_order_through_cuts) {
  serve(*server, chunks, echo_items);
  auto random = seeded_random();
  auto sizes = std::vector<std::size_t>{0, 32 * kib, 32 * kib + 1, 5 * mib};
  while (sizes.size() < scaled(2000)) {
    sizes.push_back(pick(random, 0, std::size_t{1} << pick(random, 0, 17)));
  }
  const auto near = must(open_stream(to_server, chunks));
  auto writing = spawn([](chunk_stream end, std::vector<std::size_t> all) -> task<> {
    co_await write_items(end, std::move(all));
    end.close();
  }(near, sizes));
  for (std::uint32_t index = 0; index < sizes.size(); ++index) {
    BOOST_TEST_REQUIRE((must(near.read().wait()).value() == pattern({0, index}, sizes[index])));
    if (index % 50 == 0) {
      to_server.drop_link();
    }
  }
  BOOST_TEST(!must(near.read().wait()));
  writing.get();
  BOOST_TEST(client.count(event_kind::resumed) != 0U);
}

BOOST_AUTO_TEST_CASE(a_servers_failure_comes_after_all_its_items) {
  const auto sizes = std::vector<std::size_t>{8, 3 * mib, 0, 100 * kib};
  serve(*server, chunks, [=](const chunk_stream& end) -> task<result<>> {
    co_await write_items(end, sizes);
    co_return tl::unexpected{error::of_status(7, "out of items")};
  });
  const auto [got, why] = read_items(must(open_stream(to_server, chunks)));
  BOOST_TEST(got == sizes);
  BOOST_TEST(why.status() == 7);
}

BOOST_AUTO_TEST_CASE(a_reader_that_is_behind_holds_up_its_own_stream_alone) {
  const auto [slow_near, slow_far] = open();
  const auto item = pattern({}, kib - 64);
  std::size_t written = 0;
  while (slow_far.write(item, {.timeout = stretched(100ms)}).wait()) {
    ++written;
  }
  BOOST_TEST(written == stream_limits{}.window_bytes / kib);

  const auto [near, far] = open();
  auto writing = spawn(write_items(far, std::vector(100, 100 * kib)));
  for (int index = 0; index < 100; ++index) {
    must(near.read().wait());
  }
  writing.get();

  slow_far.close();
  for (; written != 0; --written) {
    must(slow_near.read().wait()).value();
  }
  BOOST_TEST(!must(slow_near.read().wait())); // The write that timed out has had no effect.
}

BOOST_AUTO_TEST_CASE(many_open_streams_hold_up_neither_calls_nor_a_flush) {
  serve(*server, chunks, echo_items);
  serve(*server, shout, [](std::string text) { return text; });
  auto all = std::vector<chunk_stream>{};
  while (all.size() < scaled(2000)) {
    all.push_back(must(open_stream(to_server, chunks)));
  }
  must(call(to_server, shout, std::string(mib, 'a')).wait());
  flush(to_server);
  for (const auto& each : all) {
    must(each.write(pattern({})).wait());
    each.close();
  }
  for (const auto& each : all) {
    BOOST_TEST_REQUIRE(read_items(each).first.size() == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_client_that_cancels_drops_or_times_out_ends_the_servers_reads_and_writes) {
  for (int way = 0; way < 4; ++way) {
    const auto stop = std::stop_source{};
    auto ends = std::optional{
        open({.timeout = way == 0 ? stretched(200ms) : 1h, .stop = stop.get_token()})};
    const auto far = ends->second;
    must(far.write(pattern({}, mib)).wait());
    must(far.write(pattern({}, mib)).wait());
    auto writing = launch(far.write(pattern({})));
    auto reading = launch(far.read());
    way == 1   ? ends->first.cancel()
    : way == 2 ? ends.reset()
               : void(way == 3 && stop.request_stop());
    BOOST_TEST(code_of(writing.get()) == errc::cancelled);
    BOOST_TEST(code_of(reading.get()) == errc::cancelled);
    eventually([&] { return far.stop_token().stop_requested(); });
    BOOST_TEST((!ends || read_items(ends->first).second));
  }
}

BOOST_AUTO_TEST_CASE(a_stream_that_cannot_go_on_says_why) {
  const auto dropped = open().first;
  BOOST_TEST(read_items(dropped).second.cause() == errc::request_dropped);
  const auto unserved = must(open_stream(to_server, stream_method<byte_vector, byte_vector>{21}));
  BOOST_TEST(read_items(unserved).second.code() == errc::no_handler);
  BOOST_TEST(mentions(error_of(to_server.call(chunks.id, {}).wait()), "the method is a stream"));
  BOOST_TEST(code_of(open_stream(to_server, chunks, {}, {.window_bytes = 1})) ==
             errc::invalid_argument);

  const auto strict = stream_pair{{.max_item_bytes = 100 * kib}};
  const auto [near, far] = strict.open();
  must(near.write(pattern({}, 100 * kib + 1)).wait());
  BOOST_TEST(read_items(near).second.cause() == errc::message_too_large);
  BOOST_TEST(code_of(far.read().wait()) == errc::message_too_large);

  const auto [last, served_last] = open();
  to_client.close(0s);
  BOOST_TEST(read_items(last).second.code() == errc::outcome_unknown);
  BOOST_TEST(code_of(served_last.read().wait()) == errc::cancelled);
}

BOOST_AUTO_TEST_CASE(an_item_that_does_not_decode_or_a_time_out_fails_one_read) {
  serve(*server, chunks, echo_items);
  const auto near = must(open_stream(to_server, stream_method<std::string, std::uint32_t>{20}));
  BOOST_TEST(code_of(near.read({.timeout = 1ms}).wait()) == errc::timed_out);
  must(near.write("five!").wait());
  must(near.write(std::string{"\7\0\0\0", 4}).wait());
  BOOST_TEST(code_of(near.read().wait()) == errc::malformed_payload);
  BOOST_TEST(must(near.read().wait()).value() == 7U);
}

BOOST_AUTO_TEST_CASE(a_stream_runs_to_its_end_through_a_drain_of_either_side) {
  for (const int way : {0, 1, 2}) {
    const auto pair = stream_pair{{}, {.continue_after_reset = way == 1}};
    const auto [near, far] = pair.open();
    auto echoing = spawn(echo_items(far));
    const auto drained = outcome{};
    (way == 2 ? pair.client : pair.server)->drain(patience(), drained);
    eventually([&] { return way == 2 || pair.to_server.status() == endpoint_status::draining; });
    BOOST_TEST(!open_stream(pair.to_server, chunks));
    for (std::uint32_t index = 0; index < 20; ++index) {
      must(near.write(pattern({0, index}, 200 * kib)).wait());
      BOOST_TEST_REQUIRE(matches(must(near.read().wait()).value(), {0, index}));
    }
    BOOST_TEST(!drained.ready());
    near.close();
    echoing.get();
    far.close();
    BOOST_TEST(!must(near.read().wait()));
    drained.must_succeed();
  }
}

BOOST_AUTO_TEST_CASE(a_handler_on_a_worker_may_block_and_sees_the_calls_metadata) {
  constexpr auto sum = stream_method<int, std::string>{22};
  const auto add_up = [](const decltype(sum)::server& end) {
    auto total = 0;
    while (const auto next = end.read().wait().value()) {
      total += *next;
    }
    return end.write(std::string{*end.metadata().find("unit")} + std::to_string(total)).wait();
  };
  serve(*server, sum, add_up, worker_pool{1});
  const auto near = must(open_stream(to_server, sum, {.metadata = metadata{{"unit", "$"}}}));
  for (int number = 1; number <= 10'000; ++number) {
    must(near.write(number).wait());
  }
  near.close();
  BOOST_TEST(must(near.read().wait()).value() == "$50005000");
  BOOST_TEST(!must(near.read().wait()));
}

BOOST_AUTO_TEST_CASE(one_stream_too_many_is_refused_and_the_others_go_on) {
  serve(*server, chunks, echo_items);
  auto all = std::vector<chunk_stream>{};
  while (all.size() < max_streams) {
    all.push_back(must(open_stream(to_server, chunks)));
  }
  BOOST_TEST(code_of(open_stream(to_server, chunks)) == errc::limit_reached);
  must(all.back().write(pattern({})).wait());
  BOOST_TEST(must(all.back().read().wait()).has_value());
  all.back().close();
  BOOST_TEST(!must(all.back().read().wait()).has_value());
  before_long([&] { return open_stream(to_server, chunks).has_value(); });
}

BOOST_AUTO_TEST_CASE(a_stream_on_a_method_that_is_a_call_fails_and_runs_nothing) {
  serve(*server, method<std::string, std::string>{20},
        [](const std::string& text) { return text; });
  BOOST_TEST(read_items(must(open_stream(to_server, chunks))).second.cause() ==
             errc::malformed_payload);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
