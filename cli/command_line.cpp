#include "command_line.hpp"

#include <algorithm>
#include <array>
#include <string>

#include <CLI/CLI.hpp>
#include <weft/address.hpp>
#include <weft/config.hpp>

#include "bench_protocol.hpp"
#include "console.hpp"
#include "node_flags.hpp"
#include "units.hpp"

namespace weft::cli {
namespace {

result<std::string> check_address(std::string_view text) {
  return address::parse(text).map([&](const address&) { return std::string{text}; });
}

/// `names` are in the order of the enumeration, and `choices` says them in a sentence.
template <class Choice>
auto parse_choice(std::span<const std::string_view> names, const char* choices) {
  return [names, choices](std::string_view text) -> result<Choice> {
    const auto found = std::ranges::find(names, text);
    if (found == names.end()) {
      return tl::unexpected{error{errc::invalid_argument, choices}};
    }
    return static_cast<Choice>(found - names.begin());
  };
}

result<std::size_t> parse_message_size(std::string_view text) {
  auto size = parse_size(text);
  if (size && *size > bench::max_size_bytes) {
    return tl::unexpected{error{errc::invalid_argument, "the largest size is 1GiB"}};
  }
  return size;
}

/// Adds an option whose text `parse` turns into a `result` for `target`.
template <class Target, class Parser>
CLI::Option* add_parsed(CLI::App& app, const std::string& name, const std::string& placeholder,
                        Target& target, Parser parse, const std::string& help) {
  const auto store = [name, parse, &target](const std::string& text) {
    const auto value = parse(text);
    if (!value) {
      throw CLI::ValidationError{name, value.error().message()};
    }
    target = *value;
  };
  return app.add_option_function<std::string>(name, store, help)->type_name(placeholder);
}

void add_demo(CLI::App& app, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("demo", "Stream between two processes while breaking the link");
  sub.footer("Example:\n  weft demo --transport tcp");
  flags.add(sub, "--transport", "transports", "LIST",
            "The transports to show (default shm,verbs,tcp)");
  sub.callback([&] { chosen = demo_command{flags.resolve().transports}; });
}

void add_info(CLI::App& app, info_command& info, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("info", "Show this machine's transports, devices and limits");
  sub.footer("Example:\n  weft info --json");
  sub.add_flag("--json", info.json, "Print one JSON object");
  flags.add_config_to(sub);
  sub.callback([&] {
    info.node = flags.resolve();
    chosen = info;
  });
}

void add_send(CLI::App& app, send_command& send, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("send", "Send a file or standard input to weft recv");
  sub.footer("Examples:\n  weft send 127.0.0.1:7400 disk.img\n  tar c . | weft send store-1:7400");
  add_parsed(sub, "ADDR", "", send.address, check_address, "The receiver's host:port")->required();
  sub.add_option("FILE", send.file, "What to send (default -, standard input)")->type_name("");
  flags.add_to(sub);
  sub.callback([&] {
    send.node = flags.resolve();
    chosen = send;
  });
}

void add_recv(CLI::App& app, recv_command& recv, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("recv", "Write one incoming stream to standard output");
  sub.footer("Example:\n  weft recv --listen 127.0.0.1:7400 > disk.img");
  add_parsed(sub, "--listen", "ADDR", recv.address, check_address,
             "The host:port to listen on; port 0 picks a free one")
      ->required();
  flags.add_to(sub);
  sub.callback([&] {
    recv.node = flags.resolve();
    chosen = recv;
  });
}

void add_bench(CLI::App& app, bench_command& bench, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("bench", "Measure latency or throughput, or serve those who do");
  sub.footer(
      "Example:\n  weft bench --listen 127.0.0.1:7400 &\n"
      "  weft bench 127.0.0.1:7400 --test stream --size 4KiB --count 1000000");
  auto* const listen = add_parsed(sub, "--listen", "ADDR", bench.address, check_address,
                                  "Serve clients at this host:port until SIGINT or SIGTERM");
  const auto client_options = std::array{
      add_parsed(sub, "ADDR", "", bench.address, check_address, "The server's host:port"),
      add_parsed(
          sub, "--test", "NAME", bench.plan.test,
          parse_choice<bench_test>(
              bench_test_names,
              "the tests are latency, stream, call, tagged, tagged-latency, put, get and atomic"),
          "latency (the default), stream, call, tagged, tagged-latency, put, get or atomic"),
      add_parsed(sub, "--size", "SIZE", bench.plan.size, parse_message_size,
                 "Such as 8 (the default), 4KiB or 1MiB, up to 1GiB; for atomic, 4 or 8"),
      add_parsed(sub, "--count", "N", bench.count, parse_count,
                 "Round trips or operations (default 100000, fewer if large)"),
      add_parsed(
          sub, "--ranges", "N", bench.plan.ranges, parse_count,
          "Make each put or get a transfer of N scattered ranges of SIZE; up to 1GiB in all"),
      sub.add_flag("--lend", bench.plan.lend, "Lend each message, for latency or stream"),
      sub.add_flag("--touch", bench.plan.touch, "Have the receiver read every cache line"),
      sub.add_flag("--verify", bench.plan.verify, "Check every byte"),
      sub.add_flag("--from-region", bench.plan.from_region,
                   "Send or get from memory that weft allocated, and not from the heap"),
      sub.add_flag("--blocking", bench.plan.blocking,
                   "Make each call with wait(), and not with a callback"),
      sub.add_flag("--json", bench.json, "Print one JSON object"),
  };
  bench.node.threads = threading::host_turned;
  add_parsed(sub, "--threading", "KIND", bench.node.threads,
             parse_choice<threading>(threading_names,
                                     "the kinds are own_threads, host_turned and host_first"),
             "host_turned (the default), own_threads or host_first");
  flags.add_to(sub);
  sub.callback([&bench, &flags, &chosen, listen, client_options] {
    const auto threads = bench.node.threads;
    bench.node = flags.resolve();
    bench.node.threads = threads;
    if (listen->count() > 0) {
      // Option::excludes would repeat itself on every line of the help.
      for (const auto* const option : client_options) {
        if (option->count() > 0) {
          throw CLI::ExcludesError{"--listen", option->get_name()};
        }
      }
      chosen = bench_server_command{.node = bench.node, .address = bench.address};
    } else if (bench.address.empty()) {
      throw CLI::RequiredError{"ADDR or --listen"};
    } else if (const auto [flag, why] = bench.plan.flaw(); !flag.empty()) {
      throw CLI::ValidationError{std::string{flag}, std::string{why}};
    } else if (bench.plan.blocking &&
               (bench.plan.test != bench_test::call || threads == threading::host_turned)) {
      throw CLI::ValidationError{"--blocking",
                                 "it needs --test call, and --threading own_threads or host_first"};
    } else {
      chosen = bench;
    }
  });
}

void add_check(CLI::App& app, check_command& check, node_flags& flags, command& chosen) {
  auto& sub = *app.add_subcommand("check", "Try every operation on each transport and RDMA port");
  sub.footer(
      "Example:\n  weft bench --listen 0.0.0.0:7400 --key-file cluster.key   # On store-1.\n"
      "  weft check store-1:7400 --key-file cluster.key");
  add_parsed(sub, "ADDR", "", check.address, check_address, "The host:port of weft bench --listen")
      ->required();
  sub.add_flag("--json", check.json, "Print one JSON object, as for a report");
  flags.add_to(sub);
  sub.callback([&] {
    check.node = flags.resolve();
    chosen = check;
  });
}

void add_status(CLI::App& app, status_command& status, node_flags& flags, command& chosen) {
  auto& sub =
      *app.add_subcommand("status", "Show a running node's problems, actors, peers and methods");
  sub.footer("Example:\n  weft status store-1:7400 --key-file cluster.key");
  add_parsed(sub, "ADDR", "", status.address, check_address, "A host:port that the node listens on")
      ->required();
  sub.add_flag("--json", status.json, "Print one JSON object");
  flags.add_to(sub);
  sub.callback([&] {
    status.node = flags.resolve();
    chosen = status;
  });
}

void add_keygen(CLI::App& app, keygen_command& keygen, command& chosen) {
  auto& sub = *app.add_subcommand("keygen", "Print a new cluster key");
  sub.footer("Example:\n  (umask 077; weft keygen > cluster.key)");
  sub.add_option("--fingerprint", keygen.fingerprint_file,
                 "Make no key, and print the fingerprints of those in this file")
      ->type_name("FILE");
  sub.callback([&] { chosen = keygen; });
}

} // namespace

tl::expected<command, exit_status> parse_command_line(int argc, char** argv) {
  auto app = CLI::App{"Moves messages between processes over shared memory, RDMA or TCP.", "weft"};
  app.footer("Example:\n  weft demo\n\nExit status: 0 success, 1 failure, 2 wrong usage.");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1); // With a minimum, a misspelt command would not be named.

  auto chosen = command{};
  auto flags = node_flags{};
  auto check = check_command{};
  auto status = status_command{};
  auto info = info_command{};
  auto send = send_command{};
  auto recv = recv_command{};
  auto bench = bench_command{};
  auto keygen = keygen_command{};
  add_demo(app, flags, chosen);
  add_info(app, info, flags, chosen);
  add_send(app, send, flags, chosen);
  add_recv(app, recv, flags, chosen);
  add_bench(app, bench, flags, chosen);
  add_check(app, check, flags, chosen);
  add_status(app, status, flags, chosen);
  add_keygen(app, keygen, chosen);

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      throw CLI::RequiredError{
          "a command (demo, info, send, recv, bench, check, status or keygen)"};
    }
  } catch (const CLI::Success& request) {
    app.exit(request);
    return tl::unexpected{exit_status::success};
  } catch (const CLI::ParseError& mistake) {
    const auto given = app.get_subcommands();
    note(mistake.what());
    note("see weft " + (given.empty() ? "" : given.front()->get_name() + " ") + "--help");
    return tl::unexpected{exit_status::wrong_usage};
  }
  return chosen;
}

} // namespace weft::cli
