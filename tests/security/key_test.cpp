#include <fmt/format.h>
#include <boost/test/unit_test.hpp>

#include "security/raw_peer.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

struct key_files : scratch_folder {
  [[nodiscard]] runtime_options with(const std::string& name, const std::string& text) const {
    auto options = test_options();
    options.key_file = write(name, text);
    return options;
  }

  std::string red = must(generate_key());
  std::string blue = must(generate_key());
};

BOOST_FIXTURE_TEST_SUITE(keys, key_files)

BOOST_AUTO_TEST_CASE(a_key_gives_the_documented_identity_and_secret) {
  // From `openssl kdf -keylen N -kdfopt digest:SHA256 -kdfopt key:KEY -kdfopt info:INFO HKDF`.
  const auto key = must(detail::parse_keys("0123456789abcdef0123456789abcdef", "")).at(0);
  BOOST_TEST(key.identity == "weft-e91355c42bcad23e264a7c0ba62d72f8");
  BOOST_TEST(fmt::format("{:02x}", fmt::join(key.shared, "")) ==
             "bdce6d3ba4bb8a2d3741c86e149a18c9bb10e8d3892f63393b4dc1d375e8c895");
}

BOOST_AUTO_TEST_CASE(a_file_gives_the_same_key_however_it_is_saved) {
  const auto server = node{with("server", red)};
  const auto where = server.listen();
  for (const auto& text : {red + "\n", red + "\r\n", "\n \n" + red + " \t\n\n",
                           "\xef\xbb\xbf" + red, "# Made for a test.\r" + red + "\r"}) {
    BOOST_TEST(node{with("client", text)}.connect(where).info().authenticated);
  }
}

BOOST_AUTO_TEST_CASE(a_file_without_a_usable_key_is_refused_and_never_quoted) {
  const auto cases = std::to_array<std::pair<std::string, std::string>>({
      {"", "is empty"},
      {"\r\n# None yet.\n", "is empty"},
      {red.substr(0, 31) + "\n", "line 1: the key is too short"},
      {red + "\r\n\r\n" + blue.substr(0, 20), "line 3: the key is too short"},
      {red + " " + blue, "line 1: a key is one word"},
      {red + "\n" + blue + "\n" + red, "two keys at most"},
      {std::string(65 * kib, 'k'), "over 64 KiB"},
  });
  for (const auto& [text, reason] : cases) {
    const auto refusal = error_of(runtime::start(with("bad.key", text)));
    BOOST_TEST((mentions(refusal, reason) && mentions(refusal, "bad.key")), refusal.message());
    BOOST_TEST(!mentions(refusal, red.substr(0, 12)));
  }
  BOOST_TEST(mentions(error_of(runtime::start({.key_file = *this / "absent"})), "No such file"));
  BOOST_TEST(mentions(error_of(runtime::start({.key_file = "/dev/zero"})), "over 64 KiB"));
  BOOST_TEST(mentions(
      error_of(runtime::start({.key_file = write("good", red), .domain = {.auth_key = red}})),
      "only one"));
}

BOOST_AUTO_TEST_CASE(a_side_without_a_key_never_meets_one_with_a_key) {
  auto keyed_options = with("key", red);
  keyed_options.allow_unauthenticated = true; // It does not make the key optional.
  const auto keyed = node{keyed_options};
  const auto plain = node{};
  BOOST_TEST(refusal_of(plain, keyed.listen()).code() == errc::authentication_failed);
  BOOST_TEST(refusal_of(keyed, plain.listen()).code() == errc::authentication_failed);
  for (const auto* side : {&keyed, &plain}) {
    eventually([&] {
      return side->metric("weft_refused_peers_total", {{"reason", "authentication"}}) == 3;
    });
    BOOST_TEST(side->count(event_kind::connected) == 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_cluster_changes_keys_in_three_steps_while_its_sessions_go_on) {
  const auto server = node{with("server", red)};
  const auto client = node{with("client", red)};
  const auto where = server.listen();
  const auto peer = client.connect(where);
  for (const auto& text : {red + "\n" + blue, blue + "\n" + red, blue}) {
    for (const auto& [name, side] : {std::pair{"client", &client}, std::pair{"server", &server}}) {
      write(name, text);
      must((*side)->reload_credentials());
      relink(client, peer);
    }
  }
  BOOST_TEST(client.count(event_kind::reset) == 0U);
  BOOST_TEST(server.metric("weft_refused_peers_total") == 0U);
  BOOST_TEST(refusal_of(node{with("old", red)}, where).code() == errc::authentication_failed);
}

BOOST_AUTO_TEST_CASE(a_failed_reload_keeps_the_old_key_and_none_can_remove_it) {
  const auto pair = connected_pair{with("key", red)};
  write("key", "\n");
  BOOST_TEST(mentions(error_of(pair.server->reload_credentials()), "is empty"));
  BOOST_TEST(code_of(pair.server->reload_credentials("")) == errc::invalid_argument);
  relink(pair.client, pair.to_server);
  BOOST_TEST(code_of(node {} -> reload_credentials(red)) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_session_outlasts_a_spell_with_the_wrong_key) {
  const auto pair = connected_pair{with("key", red)};
  must(pair.server->reload_credentials(blue));
  pair.to_server.drop_link();
  const auto sent = start_stream(pair.to_server, {.count = 100});
  eventually([&] { return pair.server.metric("weft_refused_peers_total") > 4; });
  BOOST_TEST(pair.to_server.info().last_error.code() == errc::authentication_failed);
  must(pair.client->reload_credentials(blue));
  sent.must_succeed();
  BOOST_TEST(pair.server.await_messages(100).messages == 100U);
}

BOOST_AUTO_TEST_CASE(a_domain_has_its_own_key_or_else_the_runtimes) {
  const auto server = node{with("key", red)};
  const auto inheriting = to_string(
      must(must(server->open_domain({"a", "", key_mode::scalable})).listen("127.0.0.1:0")));
  const auto apart = to_string(must(must(server->open_domain({"b", blue})).listen("127.0.0.1:0")));
  const auto dialler = [](const std::string& name, const std::string& key) {
    auto options = test_options();
    options.domain = {name, key};
    return node{options};
  };
  BOOST_TEST(dialler("a", red).connect(inheriting).info().authenticated);
  BOOST_TEST(dialler("b", blue).connect(apart).info().authenticated);
  BOOST_TEST(refusal_of(dialler("a", ""), inheriting).code() == errc::authentication_failed);
  BOOST_TEST(refusal_of(dialler("b", red), apart).code() == errc::authentication_failed);
}

BOOST_AUTO_TEST_CASE(a_member_cannot_resume_a_session_whose_secret_it_lacks) {
  namespace handshake = detail::handshake;
  const auto pair = connected_pair{with("key", red)};
  const auto victim = pair.to_client.info();
  auto impostor = raw_peer{pair.server_address, {.auth_key = red}};
  impostor.ask<handshake::hello>(handshake::hello{
      .incarnation = victim.peer_incarnation, .name = victim.peer_name, .domain = "default"});
  const auto answer =
      impostor.ask<handshake::refusal>(handshake::request{.epoch = 1000, .resuming = true});
  BOOST_TEST((answer.why == handshake::reason::unproven));
  BOOST_TEST(pair.server.history() == "connected");
  relink(pair.client, pair.to_server);
  BOOST_TEST(pair.to_client.info().epoch < 1000U);
}

BOOST_AUTO_TEST_CASE(encrypting_every_link_without_a_key_is_refused) {
  const auto plain = node{{.encrypt = encryption::all}};
  BOOST_TEST(mentions(error_of(plain->listen("127.0.0.1:0")), "needs a key"));
  BOOST_TEST(mentions(error_of(plain->connect(vacant_address())), "needs a key"));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
