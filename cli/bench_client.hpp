#pragma once

#include <memory>
#include <string>

#include <weft/options.hpp>

#include "bench_protocol.hpp"
#include "bench_session.hpp"
#include "workload.hpp"

namespace weft::cli {

/// A session with a benchmark server, and the workload that the plan asks for.
class bench_client {
public:
  bench_client(const runtime_options& options, const std::string& address, const bench::plan& plan)
      : session_{options, address, plan} {
    work_ = make_workload(plan);
  }

  [[nodiscard]] bench_session& session() noexcept { return session_; }
  [[nodiscard]] workload& work() noexcept { return *work_; }

  /// Keeps the link full until `done` says so.
  template <class Condition>
  void run_until(Condition done, std::uint64_t batch = 64) {
    while (!done()) {
      work_->run(batch);
      session_.turn();
    }
  }

  /// Drops the link, and goes on working until the session has another.
  void break_link() {
    const auto resumed_before = session_.pauses().size();
    session_.server().drop_link();
    run_until([&] { return session_.pauses().size() > resumed_before; });
  }

  /// Returns once the server has handled all that was sent.
  [[nodiscard]] bench_tally confirm() {
    auto tally = session_.ask_tally();
    work_->complete(tally);
    return tally;
  }

private:
  [[nodiscard]] std::unique_ptr<workload> make_workload(const bench::plan& plan) {
    switch (plan.test) {
      case bench_test::latency:
      case bench_test::tagged_latency:
      case bench_test::call: return make_ping_pong(session_, plan);
      case bench_test::stream:
      case bench_test::tagged: return make_message_stream(session_, plan);
      default: return make_access_stream(session_, plan);
    }
  }

  std::unique_ptr<workload> work_; // Made after the session, and destroyed after it too.
  bench_session session_;
};

} // namespace weft::cli
