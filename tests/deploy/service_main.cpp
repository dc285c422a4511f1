// A small service with faults to choose from, configured by WEFT_CFG_* variables. It leaves when
// its standard input ends.
//
//   deploy_service healthy      serves the methods `read` and `write`
//   deploy_service slow         takes longer over each call than its callers wait
//   deploy_service mute         never answers `write`
//   deploy_service ADDRESS      calls both methods there, again and again

#include <iostream>
#include <limits>
#include <thread>

#include <weft/services.hpp>

namespace {

using namespace std::chrono_literals;

constexpr auto read_method = weft::method<int, int>{1, "read"};
constexpr auto write_method = weft::method<int, int>{2, "write"};
constexpr auto call_timeout = 200ms;

void serve_with(const weft::domain& node, std::string_view fault) {
  const auto answer = [delay = fault == "slow" ? 3 * call_timeout / 2 : 0ms](int value) {
    std::this_thread::sleep_for(delay);
    return value;
  };
  weft::serve(node, read_method, answer);
  weft::serve(node, write_method, answer);
  if (fault == "mute") {
    weft::serve(node, write_method,
                [held = std::vector<weft::replier<int>>{}](int, weft::replier<int> reply) mutable {
                  held.push_back(std::move(reply));
                });
  }
}

weft::task<> keep_calling(weft::endpoint server, weft::method<int, int> called) {
  const auto node = server.domain();
  while (co_await weft::sleep_for(node, 20ms)) {
    std::ignore = co_await weft::call(server, called, 1, {.timeout = call_timeout});
  }
}

} // namespace

int main(int argc, char** argv) try {
  const std::string_view role = std::span{argv, static_cast<std::size_t>(argc)}.back();
  auto options = weft::runtime_options{};
  if (const auto read = weft::read_config_environment(options); !read) {
    throw std::runtime_error{read.error().message()};
  }
  const auto node = weft::runtime::start(options).value();
  if (weft::address::parse(role)) {
    const auto server = node.connect(role).value();
    weft::spawn(keep_calling(server, read_method));
    weft::spawn(keep_calling(server, write_method));
  } else {
    serve_with(node, role);
  }
  std::cerr << "metrics at http://" << to_string(node.metrics_address().value()) << "/metrics\n"
            << "listening on " << to_string(node.listen("127.0.0.1:0").value()) << '\n';
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
} catch (const std::exception& failure) {
  std::cerr << "deploy_service: " << failure.what() << '\n';
  return 1;
}
