#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <filesystem>

#include <boost/test/unit_test.hpp>

#include "api/config/keys.hpp"
#include "base/small_file.hpp"
#include "support/node.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs while these tests change the
// environment.
struct config_sources : scratch_folder {
  config_sources() = default;
  config_sources(const config_sources&) = delete;
  config_sources& operator=(const config_sources&) = delete;

  ~config_sources() {
    for (const auto& name : variables) {
      ::unsetenv(name.c_str());
    }
  }

  void set(const std::string& name, const std::string& text) {
    ::setenv(variables.emplace_back(name).c_str(), text.c_str(), 1);
  }

  result<> read(const std::string& text) {
    return read_config_file(options, write("weft.toml", text));
  }

  runtime_options options;
  std::vector<std::string> variables;
};
// NOLINTEND(concurrency-mt-unsafe)

BOOST_FIXTURE_TEST_SUITE(configuration, config_sources)

BOOST_AUTO_TEST_CASE(a_file_sets_each_kind_of_value_however_it_is_saved) {
  must(read(
      "\xef\xbb\xbf# A comment.\r\n\r\nname = 'store-0'\r\ntransports = [\"ud\", \"tcp\"]\r\n"
      "spin = \"50us\"\r\nwindow_bytes = \"1MiB\"\r\nheadroom_bytes = 128\r\nencrypt = \"all\"\r\n"
      "answer_status = false\r\nkey_file = \"cluster.key\"\r\n[domain]\r\nkeys = \"scalable\""));
  BOOST_TEST(options.name == "store-0");
  BOOST_TEST((options.transports == std::vector{transport::ud, transport::tcp}));
  BOOST_TEST((options.spin == 50us));
  BOOST_TEST(options.window_bytes == mib);
  BOOST_TEST(options.headroom_bytes == 128U);
  BOOST_TEST((options.encrypt == encryption::all && options.domain.keys == key_mode::scalable));
  BOOST_TEST(!options.answer_status);
  BOOST_TEST(options.key_file == *this / "cluster.key");
}

BOOST_AUTO_TEST_CASE(each_source_goes_over_the_one_before_and_leaves_the_rest) {
  options = {.name = "code", .shards = 2, .link_timeout = 1s, .session_timeout = 1s};
  must(read("shards = 3\nlink_timeout = '3s'\nsession_timeout = '3s'\n"));
  set("WEFT_CFG_LINK_TIMEOUT", "4s\n");
  set("WEFT_CFG_SESSION_TIMEOUT", "4s");
  set("WEFT_CFG_DOMAIN_NIC_LIMIT", "9");
  set("WEFT_SERVICE_PORT", "tcp://192.0.2.1:7400");
  must(read_config_environment(options));
  must(set_option(options, "session_timeout", "5m"));
  BOOST_TEST(options.name == "code");
  BOOST_TEST(options.shards == 3U);
  BOOST_TEST((options.link_timeout == 4s && options.session_timeout == 5min));
  BOOST_TEST(options.domain.nic_limit == 9U);
}

BOOST_AUTO_TEST_CASE(later_credentials_replace_earlier_ones_of_any_kind_but_one_source_gives_one) {
  options.domain.auth_key = "from the code";
  must(read("[certificate]\nchain = '/a'\nprivate_key = '/b'\nauthority = '/c'"));
  must(set_option(options, "certificate.chain", "/d"));
  BOOST_TEST(options.domain.auth_key + options.domain.certificate.chain +
                 options.domain.certificate.authority ==
             "/d/c");
  must(set_option(options, "key_file", "/e"));
  BOOST_TEST(options.key_file + options.domain.certificate.chain +
                 options.domain.certificate.authority ==
             "/e");
  BOOST_TEST(mentions(error_of(read("domain.auth_key = 'x'\nkey_file = '/f'")),
                      "line 2: give only one of"));
}

BOOST_AUTO_TEST_CASE(the_environment_is_read_only_when_asked) {
  set("WEFT_CFG_SHARDS", "many");
  BOOST_TEST(must(runtime::start()).shard_count() == 1U);
  BOOST_TEST(mentions(error_of(read_config_environment(options)),
                      "WEFT_CFG_SHARDS: shards must be a whole number"));
  set("WEFT_CFG_SHARDS", "2");
  set("WEFT_CFG_SHARD", "2");
  const auto unknown = error_of(read_config_environment(options));
  BOOST_TEST((mentions(unknown, "'WEFT_CFG_SHARD'") && mentions(unknown, "WEFT_CFG_SHARDS")));
  BOOST_TEST(options.shards == 1U);
}

BOOST_AUTO_TEST_CASE(a_mistake_names_the_key_the_line_and_what_is_allowed_and_changes_nothing) {
  const auto cases = std::to_array<std::pair<std::string, std::string>>({
      {"shard = 2", "unknown key 'shard'; the keys are name,"},
      {"domain.nics = 2", "unknown key 'domain.nics'"},
      {"[domian]", "unknown key 'domian'"},
      {"shards = 0", "shards must be from 1 to 256, not '0'"},
      {"shards = -1", "shards must be a whole number"},
      {"shards = 1.5", "shards must be a whole number"},
      {"domain.user_keys = 4294967296", "domain.user_keys must be a whole number"},
      {"domain.nic_limit = 0", "domain.nic_limit must be above 0"},
      {"rdma.traffic_class = 256", "rdma.traffic_class must be from 0 to 255"},
      {"rdma.traffic_class = -1", "rdma.traffic_class must be a number such as"},
      {"rdma.service_level = 16", "rdma.service_level must be from 0 to 15"},
      {"rdma.partition_key = 0x8000", "rdma.partition_key must be from 0x0001 to 0xffff"},
      {"rdma.partition_key = '0x'", "rdma.partition_key must be a number such as"},
      {"rdma.gid_index = 256", "rdma.gid_index must be from 0 to 255"},
      {"rdma.retry_timeout = '1us'", "rdma.retry_timeout must be from 8 microseconds"},
      {"rdma.retry_count = 8", "rdma.retry_count must be from 0 to 7"},
      {"link_timeout = 30", "link_timeout must be a time such as"},
      {"window_bytes = '100KiB'", "window_bytes must be a power of two"},
      {"max_window_bytes = '3MiB'", "max_window_bytes must be a power of two"},
      {"congestion_control = 'a_name_that_is_too_long'", "congestion_control must be the name of"},
      {"transports = ['shm', 'pigeon']", "transports must be a list of shm, verbs, ud or tcp"},
      {"transports = []", "transports must be one or more of"},
      {"devices = [1]", "devices must be a list of strings"},
      {"encrypt = true", "encrypt must be one of tcp, all, none"},
      {"key_file = ''", "key_file must be the path of a file"},
      {"metrics_address = '9400'", "metrics_address must be host:port"},
      {"spin = ", ""},
  });
  for (const auto& [line, reason] : cases) {
    const auto mistake = error_of(read("name = 'changed'\r\n\r\n" + line + "\r\n"));
    BOOST_TEST(mentions(mistake, "weft.toml, line 3: " + reason), mistake.message());
    BOOST_TEST(options.name.empty());
  }
  BOOST_TEST(mentions(error_of(read_config_file(options, *this / "")), "Is a directory"));
}

BOOST_AUTO_TEST_CASE(a_congestion_control_that_the_kernel_lacks_is_refused_at_the_start) {
  BOOST_TEST(mentions(error_of(runtime::start({.congestion_control = "pigeon"})),
                      "net.ipv4.tcp_available_congestion_control"));
}

BOOST_AUTO_TEST_CASE(both_ends_of_a_tcp_link_use_the_chosen_congestion_control) {
  // Every kernel has reno, and allows it to all.
  options = {.transports = {transport::tcp}, .congestion_control = "reno"};
  const auto server = must(runtime::start(options));
  const auto client = must(runtime::start(options));
  server.on_message(message_id{1}, [](message /*ignored*/) {});
  const auto peer = must(client.connect(to_string(must(server.listen("127.0.0.1:0")))));
  must(peer.deliver(message_id{1}, {}).wait());

  auto chosen = 0;
  for (const auto& open : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    const auto socket = std::stoi(open.path().filename());
    auto name = std::array<char, 16>{};
    auto remote = sockaddr_storage{};
    auto sizes = std::array<socklen_t, 2>{sizeof name, sizeof remote};
    if (::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), sizes.data()) == 0 &&
        ::getpeername(socket, reinterpret_cast<sockaddr*>(&remote), &sizes[1]) == 0) {
      chosen += std::string_view{name.data()} == "reno" ? 1 : 0;
    }
  }
  BOOST_TEST(chosen == 2);
}

BOOST_AUTO_TEST_CASE(the_manual_has_every_key) {
  const auto manual =
      must(detail::read_small_file("the manual", WEFT_DOCS "/configuration.md", 64));
  for (const auto& key : detail::config_keys()) {
    BOOST_TEST(manual.find('`' + std::string{key.name} + '`') != std::string::npos, key.name);
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
