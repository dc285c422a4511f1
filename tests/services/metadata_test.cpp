#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

// The example of the W3C's recommendation.
constexpr std::string_view example_parent =
    "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

std::string listed(const metadata_view& given) {
  auto text = std::string{};
  for (const auto& [key, value] : given.entries()) {
    text += std::string{key} + "=" + std::string{value} + ";";
  }
  return text;
}

BOOST_FIXTURE_TEST_SUITE(call_metadata, connected_pair)

BOOST_AUTO_TEST_CASE(metadata_travels_beside_a_payload_of_any_size) {
  server->on_call(raw_id, [](request asked) {
    const bool is_whole = matches(asked.bytes(), {}) &&
                          reinterpret_cast<std::uintptr_t>(asked.bytes().data()) % 8 == 0;
    const auto seen =
        listed(asked.metadata()) + std::to_string(is_whole ? asked.bytes().size() : 0);
    asked.reply(codec<std::string>::encode(seen));
  });
  for (const auto value_bytes : {0U, 3U, 8000U}) {
    const auto value = std::string(value_bytes, '\xff');
    const auto given = metadata{{"Tenant", "old"}, {"a.b", value}, {"tenant", "blue"}};
    for (const auto size : {8U, 60'000U, 65'500U, 65'535U, 1'000'000U}) {
      const auto reply =
          must(to_server.call(raw_id, pattern({}, size), {.timeout = patience(), .metadata = given})
                   .wait());
      BOOST_TEST((*codec<std::string>::decode(reply.bytes()) ==
                  "a.b=" + value + ";tenant=blue;" + std::to_string(size)));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_bad_key_and_too_much_are_refused_and_change_nothing) {
  auto given = metadata{{"kept", "yes"}};
  for (const auto& key : {std::string{}, std::string{"a b"}, std::string(256, 'a')}) {
    BOOST_TEST(code_of(given.set(key, "")) == errc::invalid_argument);
  }
  BOOST_TEST(code_of(given.set("kept", std::string(max_metadata_bytes - 7, 'a'))) ==
             errc::limit_reached);
  BOOST_TEST(listed(given) == "kept=yes;");
  must(given.set("kept", std::string(max_metadata_bytes - 8, 'a')));
  BOOST_TEST(given.view().find("KEPT").has_value());
  const auto too_long = std::string(max_metadata_bytes + 1, '\0');
  BOOST_TEST(code_of(to_server.call(raw_id, {}, {.metadata = metadata_view{too_long}}).wait()) ==
             errc::limit_reached);
}

BOOST_AUTO_TEST_CASE(a_traceparent_is_read_as_its_specification_says) {
  const auto text = std::string{example_parent};
  const auto parent = must(trace_parent::parse(text));
  BOOST_TEST(parent.trace_id.front() == 0x0a);
  BOOST_TEST(parent.parent_id.back() == 0x31);
  BOOST_TEST(to_string(parent) == text);
  BOOST_TEST((must(trace_parent::parse("cc" + text.substr(2) + "-later")) == parent));
  const auto with = [&](std::size_t at, const std::string& part) {
    return std::string{text}.replace(at, part.size(), part);
  };
  for (const auto& bad : {text + "-later", text.substr(1), with(0, "ff"), with(4, "A"),
                          with(35, "_"), with(3, std::string(32, '0')),
                          with(36, std::string(16, '0')), with(53, "+1"), with(0, "01") + "x"}) {
    BOOST_TEST(!trace_parent::parse(bad), bad);
  }
}

BOOST_AUTO_TEST_CASE(a_call_on_behalf_of_another_has_its_trace_deadline_and_cancellation) {
  const auto held = held_requests{*server, shout.id};
  const auto middle = node{};
  serve(*middle, shout,
        [next = middle.connect(server_address)](const std::string& text,
                                                const request& asked) -> task<result<std::string>> {
          co_return co_await call(next, shout, text, downstream{asked});
        });
  const auto first = client.connect(middle.listen());
  const auto stop = std::stop_source{};
  auto given = metadata{{"traceparent", example_parent}, {"tracestate", "a=b"}, {"secret", "1"}};
  auto ended =
      launch(call(first, shout, "", {.timeout = 1h, .stop = stop.get_token(), .metadata = given}));
  const auto last = held.await();
  BOOST_TEST(listed(last->metadata()) ==
             "traceparent=" + std::string{example_parent} + ";tracestate=a=b;");
  const auto left = last->deadline().value() - std::chrono::steady_clock::now();
  BOOST_TEST((left > 59min && left < 61min));
  stop.request_stop();
  BOOST_TEST(error_of(ended.get()).cause() == errc::cancelled);
  eventually([&] { return last->stop_token().stop_requested(); });

  must(given.set("traceparent", "nonsense"));
  BOOST_TEST(downstream(given, {}, {}).metadata().view().empty());
}

BOOST_AUTO_TEST_CASE(a_call_that_is_started_later_keeps_its_metadata) {
  serve(*server, shout, [](const std::string& key, const request& asked) {
    return std::string{asked.metadata().find(key).value_or("")};
  });
  const auto value = std::string(100, 'v');
  const auto described = call(to_server, shout, "key", {.metadata = metadata{{"key", value}}});
  const auto other = metadata{{"key", std::string(100, 'x')}}; // It would take the same memory.
  BOOST_TEST(must(described.wait()) == value);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
