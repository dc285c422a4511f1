#include "node_flags.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <weft/config.hpp>

#include "console.hpp"

namespace weft::cli {
namespace {

void write_to_console(const log_record& record) {
  note(fmt::format(
      "{}: {}{}", to_string(record.level), record.text,
      record.dropped != 0 ? fmt::format(" ({} lines were left out)", record.dropped) : ""));
}

} // namespace

CLI::Option* node_flags::add(CLI::App& app, const std::string& flag, const std::string& key,
                             const std::string& placeholder, const std::string& help) {
  const auto store = [this, flag, key](const std::string& text) {
    flags_.push_back({flag, key, text});
  };
  return app.add_option_function<std::string>(flag, store, help)->type_name(placeholder);
}

void node_flags::add_to(CLI::App& app) {
  add(app, "--transport", "transports", "LIST",
      "Of shm, verbs, ud and tcp, best first (default shm,verbs,tcp)");
  add(app, "--key-file", "key_file", "FILE", "Authenticate with a key from weft keygen");
  add(app, "--encrypt", "encrypt", "LINKS", "With a key: tcp (the default), all or none");
  app.add_flag_callback(
      "--allow-unauthenticated",
      [this] {
        flags_.push_back({"--allow-unauthenticated", "allow_unauthenticated", "true"});
      },
      "Listen beyond loopback without a key, where anyone may connect");
  add(app, "--session-timeout", "session_timeout", "TIME",
      "Give up after this long without the peer (default 30s)");
  add(app, "--devices", "devices", "LIST",
      "Use only these RDMA devices or ports, as in mlx5_0,mlx5_1:1")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join)
      ->delimiter(',');
  add(app, "--deny-devices", "denied_devices", "LIST", "Do not use these RDMA devices or ports")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join)
      ->delimiter(',');
  add(app, "--metrics", "metrics_address", "ADDR", "Serve Prometheus's /metrics at this host:port");
  add(app, "--name", "name", "NAME",
      "What peers and metrics call this node (default hostname-pid)");
  add(app, "--log-level", "log_level", "LEVEL", "debug, info, warning (the default) or error");
  add_config_to(app);
}

void node_flags::add_config_to(CLI::App& app) {
  app.add_option_function<std::string>(
         "--config", [this](const std::string& path) { config_file_ = path; },
         "A TOML file of options; WEFT_CFG_* variables and flags go over it")
      ->type_name("FILE");
}

runtime_options node_flags::resolve() const {
  auto options = runtime_options{.log = write_to_console, .log_level = log_level::warning};
  const auto read =
      (config_file_ ? read_config_file(options, *config_file_) : result<>{}).and_then([&] {
        return read_config_environment(options);
      });
  if (!read) {
    throw CLI::ValidationError{read.error().message()};
  }
  for (const auto& [flag, key, text] : flags_) {
    if (const auto set = set_option(options, key, text); !set) {
      throw CLI::ValidationError{flag, set.error().message()};
    }
  }
  options.shards = 1; // The commands' handlers count on running one at a time.
  return options;
}

} // namespace weft::cli
