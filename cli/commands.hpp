#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <weft/options.hpp>

#include "bench_protocol.hpp"

// What the user asked for. Each run() returns on success and throws `failure` otherwise.

namespace weft::cli {

struct demo_command {
  std::vector<transport> transports = runtime_options{}.transports;
};

struct info_command {
  runtime_options node{};
  bool json = false;
};

struct send_command {
  runtime_options node{};
  std::string address{};
  std::string file = "-";
};

struct recv_command {
  runtime_options node{};
  std::string address{};
};

struct bench_server_command {
  runtime_options node{};
  std::string address{};
};

struct bench_command {
  runtime_options node{};
  std::string address{};
  bench::plan plan{.size = 8};
  std::optional<std::uint64_t> count{};
  bool json = false;
};

struct check_command {
  runtime_options node{};
  std::string address{};
  bool json = false;
};

struct status_command {
  runtime_options node{};
  std::string address{};
  bool json = false;
};

struct keygen_command {
  std::optional<std::string> fingerprint_file{};
};

using command =
    std::variant<demo_command, info_command, send_command, recv_command, bench_server_command,
                 bench_command, check_command, status_command, keygen_command>;

void run(const demo_command& request);
void run(const info_command& request);
void run(const send_command& request);
void run(const recv_command& request);
void run(const bench_server_command& request);
void run(const bench_command& request);
void run(const check_command& request);
void run(const status_command& request);
void run(const keygen_command& request);

} // namespace weft::cli
