#include "support/environment.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>

#include "support/results.hpp"

namespace weft::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr auto built_sanitized = true;
#elif defined(__has_feature)
constexpr auto built_sanitized =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
constexpr auto built_sanitized = false;
#endif

const char* variable(const char* name) {
  return std::getenv(name); // NOLINT(concurrency-mt-unsafe): none is set beside a thread.
}

transport_report probe(transport kind) {
  for (const auto& report : probe_transports()) {
    if (report.kind == kind) {
      return report;
    }
  }
  return {.kind = kind, .reason = "probe_transports() does not list it"};
}

bool on_emulated_rdma() {
  static const auto emulated =
      (transport_under_test() == transport::verbs || transport_under_test() == transport::ud) &&
      std::ranges::all_of(probe(transport::verbs).ports,
                          [](const port_report& port) { return port.name.starts_with("rxe"); });
  return emulated;
}

std::size_t loop_divisor() {
  if (on_emulated_rdma()) {
    return 100;
  }
  if (sanitized()) {
    return 20;
  }
  return variable("WEFT_TEST_QUICK") != nullptr ? 10 : 1;
}

} // namespace

transport transport_under_test() {
  const auto* name = variable("WEFT_TEST_TRANSPORT");
  auto options = runtime_options{};
  must(set_option(options, "transports", name == nullptr ? "tcp" : name));
  return options.transports.front();
}

std::optional<std::string> reason_to_skip() {
  if (variable("WEFT_TEST_TRANSPORT") == nullptr) {
    return std::nullopt;
  }
  const auto report = probe(transport_under_test());
  if (report.usable) {
    return std::nullopt;
  }
  return std::string{to_string(report.kind)} + " is unusable: " + report.reason + "; " +
         report.remedy;
}

bool sanitized() {
  return built_sanitized;
}

std::size_t scaled(std::size_t full) {
  const auto divisor = loop_divisor();
  if (divisor == 1) {
    return full;
  }
  const auto count = std::max(full / divisor, std::size_t{1});
  std::cout << "scaled down from " << full << " to " << count << '\n';
  return count;
}

duration stretched(duration usual) {
  return sanitized() || on_emulated_rdma() ? 3 * usual : usual;
}

duration patience() {
  return stretched(std::chrono::seconds{30});
}

std::mt19937_64 seeded_random() {
  const auto* given = variable("WEFT_TEST_SEED");
  const auto seed = given != nullptr ? std::stoull(given) : std::random_device{}();
  std::cout << "WEFT_TEST_SEED=" << seed << '\n' << std::flush;
  return std::mt19937_64{seed};
}

std::size_t pick(std::mt19937_64& random, std::size_t low, std::size_t high) {
  return std::uniform_int_distribution<std::size_t>{low, high}(random);
}

void dawdle(duration length) {
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) {
  }
}

runtime_options test_options() {
  auto options = runtime_options{.transports = {transport_under_test()}};
  if (const auto* key = variable("WEFT_TEST_KEY")) {
    options.domain.auth_key = key;
    options.encrypt = encryption::all;
  }
  options.link_timeout = stretched(options.link_timeout);
  options.handshake_timeout = stretched(options.handshake_timeout);
  options.close_timeout = stretched(options.close_timeout);
  return options;
}

runtime_options one_port_options() {
  auto options = test_options();
  if (const auto ports = probe(transport_under_test()).ports; !ports.empty()) {
    options.devices = {ports.front().name};
  }
  return options;
}

} // namespace weft::test
