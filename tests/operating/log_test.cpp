#include <boost/test/unit_test.hpp>

#include "runtime/node/logger.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

BOOST_AUTO_TEST_SUITE(logs)

BOOST_AUTO_TEST_CASE(each_level_has_its_rate_and_the_next_record_tells_what_was_dropped) {
  const auto options = runtime_options{.log_rate = 2};
  auto log = detail::logger{options};
  const auto start = detail::time_point{1h};
  BOOST_TEST((log.admit(log_level::info, start) == 0U));
  BOOST_TEST((log.admit(log_level::info, start) == 0U));
  BOOST_TEST(!log.admit(log_level::info, start));
  BOOST_TEST(!log.admit(log_level::info, start + 1s - 1ns));
  BOOST_TEST((log.admit(log_level::error, start) == 0U));
  BOOST_TEST((log.admit(log_level::info, start + 1s) == 2U));
  BOOST_TEST((log.admit(log_level::info, start + 1s) == 0U));
}

BOOST_AUTO_TEST_CASE(a_sink_that_throws_gets_each_event_at_its_level_with_the_peers_name_as_text) {
  const auto lines = watched<std::vector<std::string>>{};
  auto options = test_options();
  options.name = "two\nlines \x1b[2J {}";
  const auto client = node{options};
  options.log = [lines](const log_record& record) {
    lines.with([&](auto& all) {
      all.push_back(std::string{to_string(record.level)} + ' ' + record.text);
    });
    throw std::runtime_error{"from the sink"};
  };
  const auto server = node{options};
  client.connect(server.listen()).drop_link();

  const auto written = lines.until([](const auto& all) { return all.size() >= 2; });
  BOOST_TEST(written[0].starts_with("info peer 'two\\x0alines \\x1b[2J {}' at 127.0.0.1:"),
             written[0]);
  BOOST_TEST(written[0].ends_with("connected over tcp"));
  BOOST_TEST(server.actor_restarts() == 0U);
}

BOOST_AUTO_TEST_CASE(records_below_the_level_are_not_written) {
  const auto levels = watched<std::vector<log_level>>{};
  auto options = test_options();
  options.log = [levels](const log_record& record) {
    levels.with([&](auto& all) { all.push_back(record.level); });
  };
  options.log_level = log_level::warning;
  const auto server = node{};
  const auto client = node{options};
  const auto peer = client.connect(server.listen());
  peer.drop_link();
  client.await(event_kind::resumed);
  BOOST_TEST((levels.get() == std::vector{log_level::warning}));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
