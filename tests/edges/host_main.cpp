// A host that ends in one of the ways in which programs do. Its exit status is its verdict.
//
//   edges_host WAY ADDRESS KEY

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <optional>
#include <thread>

#include <openssl/crypto.h>

#include <weft/weft.hpp>

#include "support/pattern.hpp"

using namespace weft;
using namespace std::chrono_literals;

namespace {

constexpr auto checked_id = message_id{1};
constexpr auto echo_id = message_id{1};

const auto made_before_main = runtime::start().value();
std::optional<runtime> global;

struct job {
  std::string address;
  runtime_options options;
};

/// Leaves three messages for the runtime's destructor to deliver, over a link that it has yet to
/// make.
void send_last_words(const runtime& node, const job& given) {
  const auto peer = node.connect(given.address).value();
  for (std::uint32_t index = 0; index < 3; ++index) {
    if (!peer.send(checked_id, test::pattern({static_cast<std::uint32_t>(getpid()), index}))) {
      std::_Exit(2);
    }
  }
}

endpoint connected(const runtime& node, const job& given) {
  auto peer = node.connect(given.address).value();
  peer.call(echo_id, {}).wait().value();
  return peer;
}

void keep_redialling(const endpoint& peer) {
  std::thread{[peer] {
    for (; peer.call(echo_id, {}).wait(); peer.drop_link()) {
    }
  }}.detach();
  std::this_thread::sleep_for(getpid() % 20 *
                              500us); // Ends at another point of a handshake each time.
}

int in_a_global(const job& given) {
  send_last_words(global.emplace(runtime::start(given.options).value()), given);
  return 0;
}

int in_a_static_of_another_thread(const job& given) {
  std::thread{[&] {
    static const auto node = runtime::start(given.options).value();
    send_last_words(node, given);
  }}.join();
  return 0;
}

int exit_while_dialling(const job& given) {
  const auto node = runtime::start(given.options).value();
  keep_redialling(connected(node, given));
  std::exit(0); // NOLINT(concurrency-mt-unsafe): that is the point.
}

/// As exit() does in a host that used OpenSSL before it loaded weft.
int clean_openssl_up_while_dialling(const job& given) {
  auto options = given.options;
  options.close_timeout = 10ms;
  const auto node = runtime::start(options).value();
  keep_redialling(connected(node, given));
  OPENSSL_cleanup();
  return generate_key() ? 3 : 0;
}

int exit_in_a_handler(const job& given) {
  const auto peer = connected(global.emplace(runtime::start(given.options).value()), given);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  std::ignore = peer.call(echo_id, {}).then([](const auto& /*reply*/) { std::exit(0); });
  pause();
  return 4;
}

int exit_in_a_packer(const job& given) {
  const auto peer = connected(global.emplace(runtime::start(given.options).value()), given);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  std::ignore = peer.send_packed(checked_id, 8, [](auto /*bytes*/) { std::exit(0); });
  return 4;
}

/// The child returns from here with one of each kind of handle, and so runs their destructors.
int fork_and_return(const job& given) {
  const auto node = runtime::start(given.options).value();
  const auto peer = connected(node, given);
  const auto pool = node.allocate_region(test::mib, {.access = rights::all}).value();
  const auto slice = pool.allocate(64).value();
  const auto lent = pool.grant(peer, 0, 64, rights::remote_read).value();
  const auto queue = node.open_completion_queue({.wait = wait_object::descriptor}).value();
  const auto unmaps = node.open_unmap_queue();
  const auto allocation = node.allocate_nic().value();
  const auto reply = peer.call(echo_id, test::byte_vector(100 * test::kib)).wait().value();
  peer.flush().wait().map_error([](const error& /*why*/) { std::_Exit(5); });

  const auto child = fork();
  if (child == 0) {
    alarm(20);
    return 0;
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 && peer.call(echo_id, {}).wait() && peer.info().reconnects == 0 ? 0 : 6;
}

} // namespace

int main(int argc, char** argv) {
  const auto ways = std::map<std::string, int (*)(const job&)>{
      {"global", in_a_global},
      {"static", in_a_static_of_another_thread},
      {"exit", exit_while_dialling},
      {"openssl-cleanup", clean_openssl_up_while_dialling},
      {"exit-in-handler", exit_in_a_handler},
      {"exit-in-packer", exit_in_a_packer},
      {"fork", fork_and_return}};
  if (argc != 4) {
    return 2;
  }
  alarm(60);
  return ways.at(argv[1])({argv[2], {.domain = {.auth_key = argv[3]}}});
}
