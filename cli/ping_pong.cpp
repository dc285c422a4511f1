#include <cstddef>
#include <span>
#include <utility>

#include "buffer_pool.hpp"
#include "payload_sequence.hpp"
#include "units.hpp"
#include "workload.hpp"

namespace weft::cli {
namespace {

/// Makes round trips, one after the other. Messages and calls share this loop and its clock, so
/// that their figures compare.
class ping_pong : public workload {
public:
  ping_pong(bench_session& session, const bench::plan& plan)
      : session_{session}, payloads_{plan, session.service()} {}

  void run(std::uint64_t count) final {
    pongs_due_ = count;
    ping_due_ = true;
    last_ping_ = clock::now();
    while (pongs_due_ > 0) {
      if (ping_due_) {
        try_ping();
      }
      session_.turn();
    }
  }

  void complete(bench_tally& tally) const final {
    tally.sent = sent_;
    tally.wrong += wrong_;
  }

  [[nodiscard]] latency_histogram* round_trips() noexcept final { return &round_trips_; }

protected:
  [[nodiscard]] virtual result<> send_ping(std::span<const std::byte> bytes) = 0;

  void handle_pong(std::span<const std::byte> bytes) {
    if (pongs_due_ == 0) {
      return;
    }
    wrong_ += payloads_.matches(bytes) ? 0U : 1U;
    payloads_.advance();
    if (--pongs_due_ > 0) {
      try_ping();
    }
    // After the send, so that the clock is read while the next ping is in flight.
    const auto now = clock::now();
    round_trips_.record(now - std::exchange(last_ping_, now));
  }

  bench_session& session_;

private:
  void try_ping() {
    ping_due_ = !session_.check(send_ping(payloads_.current()));
    sent_ += ping_due_ ? 0U : 1U;
  }

  payload_sequence payloads_;
  latency_histogram round_trips_;
  std::uint64_t sent_ = 0;
  std::uint64_t wrong_ = 0;
  std::uint64_t pongs_due_ = 0;
  bool ping_due_ = false;
  clock::time_point last_ping_;
};

class message_ping_pong final : public ping_pong {
public:
  message_ping_pong(bench_session& session, const bench::plan& plan)
      : ping_pong{session, plan}, pool_{2, plan.size} {
    pool_.fill();
    session.service().on_message(
        bench::pong, [this](message pong) { handle_pong(pong.bytes()); },
        [this](const endpoint&, std::size_t size) { return pool_.supply(size); });
  }

private:
  result<> send_ping(std::span<const std::byte> bytes) override {
    // A large message is sent in place only if it has a completion.
    return bytes.size() < large_message_bytes
               ? session_.server().send(bench::ping, bytes)
               : session_.server().send(bench::ping, bytes,
                                        [this](const result<>& sent) { session_.check(sent); });
  }

  buffer_pool pool_;
};

class call_ping_pong final : public ping_pong {
public:
  using ping_pong::ping_pong;

private:
  result<> send_ping(std::span<const std::byte> bytes) override {
    return session_.server().call(bench::echo, bytes).then([this](const result<parcel>& reply) {
      if (session_.check(reply)) {
        handle_pong(reply->bytes());
      }
    });
  }
};

} // namespace

std::unique_ptr<workload> make_ping_pong(bench_session& session, const bench::plan& plan) {
  if (plan.test == bench_test::call) {
    return std::make_unique<call_ping_pong>(session, plan);
  }
  return std::make_unique<message_ping_pong>(session, plan);
}

} // namespace weft::cli
