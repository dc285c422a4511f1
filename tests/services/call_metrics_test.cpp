#include <set>

#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

BOOST_AUTO_TEST_SUITE(call_metrics)

BOOST_FIXTURE_TEST_CASE(each_call_is_counted_once_at_both_ends_by_its_outcome, connected_pair) {
  const auto held = held_requests{*server};
  server->name_method(raw_id, "test.held");
  serve(*server, add_one, [](std::uint64_t number) -> result<std::uint64_t> {
    if (number == 2) {
      throw std::runtime_error{"two"};
    }
    return number == 1 ? result<std::uint64_t>{tl::unexpect, error::of_status(1, "one")} : number;
  });
  for (const auto number : {0U, 0U, 0U, 1U, 1U, 2U}) {
    std::ignore = call(to_server, add_one, number).wait();
  }
  const auto stop = std::stop_source{};
  const auto cancelled = started{to_server.call(raw_id, {}, {.stop = stop.get_token()})};
  std::ignore = held.await();
  stop.request_stop();
  std::ignore = to_server.call(raw_id, {}, {.timeout = stretched(50ms)}).wait();
  std::ignore = to_server.call(message_id{77}, {}).wait();
  before_long([&] { return server.metric("weft_calls_served_total") >= 9; });
  for (const auto* end : {&client, &server}) {
    end->on_shard([] {}); // A call may be counted after its end has been told.
  }

  const auto expect = [&](const char* made, const char* served, const char* outcome,
                          unsigned count) {
    BOOST_TEST_CONTEXT(made << ", " << outcome) {
      BOOST_TEST(client.metric("weft_calls_made_total", {{"method", made}, {"outcome", outcome}}) ==
                 count);
      BOOST_TEST(server.metric("weft_calls_served_total",
                               {{"method", served}, {"outcome", outcome}}) == count);
    }
  };
  expect("test.add_one", "test.add_one", "ok", 3);
  expect("test.add_one", "test.add_one", "error", 2);
  expect("test.add_one", "test.add_one", "rejected", 1);
  expect("9", "test.held", "cancelled", 1);
  expect("9", "test.held", "timed_out", 1);
  expect("77", "other", "rejected", 1);
  BOOST_TEST(client.metric("weft_calls_made_total") == 9U);
  BOOST_TEST(server.metric("weft_calls_served_total") == 9U);
  before_long([&] { return to_server.info().calls_failed_in_a_row == 3; });
  before_long([&] { return client.metric("weft_peer_calls_answered_total") == 5; });

  const auto report = must(query_status(server_address)).methods.at(0);
  BOOST_TEST(report.name == "test.held");
  BOOST_TEST(report.served.failed_in_a_row == 1U);
}

BOOST_FIXTURE_TEST_CASE(the_histograms_stand_for_all_calls_and_see_a_slow_one, connected_pair) {
  serve(*server, add_one, [](std::uint64_t number) {
    dawdle(number * 1ms);
    return number;
  });
  auto calls = std::vector<pending_reply<std::uint64_t>>{};
  while (calls.size() < 5000) {
    calls.push_back(call(to_server, add_one, 0U));
  }
  finish(when_all(std::move(calls)));
  must(sleep_for(*client, 1ms).wait());
  must(call(to_server, add_one, 31U).wait());
  before_long([&] { return server.metric("weft_calls_served_total") == 5001; });
  for (const auto* end : {&client, &server}) {
    end->on_shard([] {});
  }
  for (const auto& [end, name] : {std::pair{&client, "weft_call_made_duration_seconds"},
                                  std::pair{&server, "weft_call_served_duration_seconds"}}) {
    const auto count = end->metric(name + std::string{"_count"}, {{"method", "test.add_one"}});
    BOOST_TEST((count > 5001 - 31 && count <= 5001), name << " counts " << count);
    BOOST_TEST(end->metric(name + std::string{"_bucket"}, {{"le", "0.03"}}) < count);
  }
}

BOOST_AUTO_TEST_CASE(the_labels_are_bounded_distinct_and_printable) {
  auto options = test_options();
  options.max_method_series = 4;
  const auto pair = connected_pair{options};
  for (std::uint16_t id = 0; id < 100; ++id) {
    const auto* const name = id == 0 ? "other" : "a \"b\"\n";
    std::ignore = pair.to_server.call(message_id{id}, {}, {.method_name = name}).wait();
  }
  const auto labels = [](const node& end, const char* family) {
    auto all = std::multiset<std::string>{};
    for (const auto& sample : end->metrics()) {
      if (sample.name == family && sample.labels.at("outcome") == "ok") {
        all.insert(sample.labels.at("method"));
      }
    }
    return all;
  };
  const auto made = labels(pair.client, "weft_calls_made_total");
  BOOST_TEST(made.size() == 5U);
  for (const auto& label : made) {
    BOOST_TEST((made.count(label) == 1 && label.find('\n') == std::string::npos));
  }
  BOOST_TEST(pair.client.metric("weft_calls_made_total", {{"method", "other"}}) == 96U);
  BOOST_TEST(labels(pair.server, "weft_calls_served_total").size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_handler_that_blocks_its_shard_is_logged_and_counted) {
  const auto lines = watched<std::string>{};
  auto options = test_options();
  options.blocking_threshold = stretched(100ms);
  options.log = [lines](const log_record& record) {
    lines.with([&](auto& all) { all += record.text + "\n"; });
  };
  const auto pair = connected_pair{options};
  const auto block = [&](std::uint64_t number) {
    std::this_thread::sleep_for(options.blocking_threshold);
    return number;
  };
  serve(*pair.server, add_one, block, worker_pool{1});
  must(call(pair.to_server, add_one, 0U).wait());
  BOOST_TEST(pair.server.metric("weft_handler_blocks_total") == 0U);
  serve(*pair.server, add_one, block);
  must(call(pair.to_server, add_one, 0U).wait());
  lines.until(
      [](const auto& all) { return all.find("the handler of call 2") != std::string::npos; });
  BOOST_TEST(pair.server.metric("weft_handler_blocks_total") == 1U);
}

BOOST_FIXTURE_TEST_CASE(a_sender_sees_that_its_peer_has_stalled_and_that_it_goes_on,
                        connected_pair) {
  must(to_server.set_timeouts({.link = 1h}));
  pause(server, to_client);
  must(to_server.send(checked_id, pattern({})));
  before_long([&] { return to_server.info().peer_stalled; });
  to_client.resume_delivery();
  before_long([&] { return !to_server.info().peer_stalled; });
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
