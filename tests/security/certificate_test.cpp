#include <cstdlib>

#include <boost/test/unit_test.hpp>

#include "security/raw_peer.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

/// Makes its authorities and certificates with the openssl command.
struct authorities : scratch_folder {
  authorities() {
    make("ours", "/CN=ours");
    make("theirs", "/CN=theirs");
  }

  void make(const std::string& file, const std::string& subject,
            const std::string& more = "") const {
    const auto command =
        "cd '" + *this / "" + "' && openssl req -x509 -newkey ed25519 -nodes -days 2 -keyout " +
        file + ".key -out " + file + ".pem -subj " + subject + ' ' + more + " 2>/dev/null";
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only this thread starts programs.
    BOOST_TEST_REQUIRE(std::system(command.c_str()) == 0);
  }

  [[nodiscard]] runtime_options issue(const std::string& name, const std::string& issuer = "ours",
                                      const std::string& more = "") const {
    make(name, "/CN=" + name, "-CA " + issuer + ".pem -CAkey " + issuer + ".key " + more);
    auto options = test_options();
    options.name = "what-it-calls-itself";
    options.domain.certificate = {*this / (name + ".pem"), *this / (name + ".key"),
                                  *this / "ours.pem"};
    return options;
  }
};

BOOST_FIXTURE_TEST_SUITE(certificates, authorities)

BOOST_AUTO_TEST_CASE(each_side_sees_the_name_in_the_certificate_and_may_refuse_it) {
  const auto server = node{issue("server", "ours", "-addext subjectAltName=DNS:store-0.example")};
  server->on_accept([](const endpoint& peer) { return peer.info().peer_name == "friend"; });
  const auto where = server.listen();
  const auto client = node{issue("friend")};
  const auto seen = client.connect(where, {.peer_name = "store-0.example"}).info();
  BOOST_TEST((seen.authenticated && seen.encrypted));
  BOOST_TEST(server.await(event_kind::connected).endpoint.info().peer_name == "friend");

  const auto mistaken = refusal_of(client, where, {.peer_name = "what-it-calls-itself"});
  BOOST_TEST(mentions(mistaken, "the peer is 'store-0.example'"));
  auto posing = issue("other");
  posing.name = "friend";
  BOOST_TEST(refusal_of(node{posing}, where).code() == errc::refused);
  eventually([&] { return server.metric("weft_refused_peers_total", {{"reason", "host"}}) == 1; });
}

BOOST_AUTO_TEST_CASE(another_authority_or_a_key_is_refused_in_both_directions) {
  const auto member = node{issue("member")};
  const auto where = member.listen();
  auto keyed = test_options();
  keyed.domain.auth_key = must(generate_key());
  for (const auto& options : {issue("stranger", "theirs"), keyed}) {
    const auto outsider = node{options};
    BOOST_TEST(refusal_of(outsider, where).code() == errc::authentication_failed);
    BOOST_TEST(refusal_of(member, outsider.listen()).code() == errc::authentication_failed);
  }
  BOOST_TEST(member.count(event_kind::connected) == 0U);
}

BOOST_AUTO_TEST_CASE(an_intermediate_authority_lets_in_its_own_and_not_its_siblings) {
  make("ours", "/CN=ours", "-CA theirs.pem -CAkey theirs.key");
  make("sibling", "/CN=sibling", "-CA theirs.pem -CAkey theirs.key");
  const auto server = node{issue("server")};
  const auto where = server.listen();
  BOOST_TEST(node{issue("member")}.connect(where).info().peer_name == "server");
  BOOST_TEST(refusal_of(node{issue("cousin", "sibling")}, where).code() ==
             errc::authentication_failed);
}

BOOST_AUTO_TEST_CASE(a_certificate_from_a_new_authority_is_taken_up_without_ending_a_session) {
  const auto server = node{issue("server")};
  const auto client = node{issue("client")};
  const auto peer = client.connect(server.listen());
  std::ignore = issue("server", "theirs");
  std::ignore = issue("client", "theirs");
  std::filesystem::copy_file(*this / "theirs.pem", *this / "ours.pem",
                             std::filesystem::copy_options::overwrite_existing);
  must(server->reload_credentials());
  peer.drop_link();
  eventually([&] { return mentions(peer.info().last_error, "the peer's certificate"); });
  must(client->reload_credentials());
  client.await(event_kind::resumed, 1, peer);
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_CASE(a_file_that_will_not_do_is_named) {
  const auto good = issue("node").domain.certificate;
  const auto absent = *this / "absent";
  const auto cases = std::to_array<std::pair<certificate_files, std::string>>({
      {{absent, good.private_key, good.authority}, "No such file"},
      {{good.chain, *this / "theirs.key", good.authority}, "theirs.key"},
      {{good.chain, good.private_key, write("empty.pem", "")}, "empty.pem"},
      {{good.chain, good.private_key}, "needs all of"},
  });
  for (const auto& [files, reason] : cases) {
    const auto refusal = error_of(runtime::start({.domain = {.certificate = files}}));
    BOOST_TEST(mentions(refusal, reason), refusal.message());
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
