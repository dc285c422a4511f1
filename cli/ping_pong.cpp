#include <atomic>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "buffer_pool.hpp"
#include "failure.hpp"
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
    is_running_ = true;
    session_.post([this, count] {
      pongs_due_ = count;
      last_ping_ = clock::now();
      ping();
    });
    while (is_running_) {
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
      ping();
    }
    // After the send, so that the clock is read while the next ping is in flight.
    const auto now = clock::now();
    round_trips_.record(now - std::exchange(last_ping_, now));
    if (pongs_due_ == 0) {
      is_running_ = false;
      session_.wake();
    }
  }

  [[nodiscard]] const payload_sequence& payloads() const noexcept { return payloads_; }

  bench_session& session_;

private:
  void ping() {
    if (session_.check(send_ping(payloads_.current()))) {
      ++sent_;
      return;
    }
    session_.check(session_.server().when_writable([this](const result<>& room) {
      if (session_.check(room)) {
        ping();
      }
    }));
  }

  payload_sequence payloads_;
  latency_histogram round_trips_;
  std::uint64_t sent_ = 0;
  std::uint64_t wrong_ = 0;
  std::uint64_t pongs_due_ = 0;
  std::atomic<bool> is_running_{false}; ///< While it is set, only the shard uses the rest.
  clock::time_point last_ping_;
};

class message_ping_pong final : public ping_pong {
public:
  message_ping_pong(bench_session& session, const bench::plan& plan)
      : ping_pong{session, plan}, pool_{2, plan.size}, lends_{plan.lend} {
    pool_.fill();
    session.service().on_message(
        bench::pong, [this](message pong) { handle_pong(pong.bytes()); },
        [this](const endpoint&, std::size_t size) { return pool_.supply(size); });
  }

private:
  result<> send_ping(std::span<const std::byte> bytes) override {
    const auto& server = session_.server();
    const auto done = [this](const result<>& sent) { session_.check(sent); };
    if (lends_) {
      return server.lend(bench::ping, payloads().current_slice()).then(done);
    }
    // A large message is sent in place only if it has a completion.
    return bytes.size() < large_message_bytes ? server.send(bench::ping, bytes)
                                              : server.send(bench::ping, bytes, done);
  }

  buffer_pool pool_;
  bool lends_;
};

/// Each pong has its ping's tag, and a receive of its own.
class tagged_ping_pong final : public ping_pong {
public:
  tagged_ping_pong(bench_session& session, const bench::plan& plan)
      : ping_pong{session, plan}, buffer_(plan.size) {}

private:
  result<> send_ping(std::span<const std::byte> bytes) override {
    const auto& server = session_.server();
    const auto ping = server.send_tagged(tag_, bytes);
    // A large message is sent in place only if it has a completion.
    auto sent = bytes.size() < large_message_bytes
                    ? ping.submit()
                    : ping.then([this](const result<>& outcome) { session_.check(outcome); });
    if (sent) {
      session_.check(
          server.receive_tagged({.tag = tag_++}, buffer_).then([this](const result<receipt>& pong) {
            if (session_.check(pong)) {
              handle_pong(std::span{buffer_}.first(pong->size));
            }
          }));
    }
    return sent;
  }

  std::vector<std::byte> buffer_;
  std::uint64_t tag_ = 0;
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

/// Makes calls from the main thread, which blocks for each reply.
class blocking_calls final : public workload {
public:
  blocking_calls(bench_session& session, const bench::plan& plan)
      : session_{session}, payloads_{plan, session.service()} {}

  void run(std::uint64_t count) override {
    for (auto began = clock::now(); count > 0; --count) {
      const auto reply = session_.server().call(bench::echo, payloads_.current()).wait();
      if (!reply) {
        throw failure{"a call failed", reply.error()};
      }
      ++sent_;
      wrong_ += payloads_.matches(reply->bytes()) ? 0U : 1U;
      payloads_.advance();
      const auto now = clock::now();
      round_trips_.record(now - std::exchange(began, now));
    }
  }

  void complete(bench_tally& tally) const override {
    tally.sent = sent_;
    tally.wrong += wrong_;
  }

  [[nodiscard]] latency_histogram* round_trips() noexcept override { return &round_trips_; }

private:
  bench_session& session_;
  payload_sequence payloads_;
  latency_histogram round_trips_;
  std::uint64_t sent_ = 0;
  std::uint64_t wrong_ = 0;
};

} // namespace

std::unique_ptr<workload> make_ping_pong(bench_session& session, const bench::plan& plan) {
  if (plan.blocking) {
    return std::make_unique<blocking_calls>(session, plan);
  }
  if (plan.test == bench_test::call) {
    return std::make_unique<call_ping_pong>(session, plan);
  }
  if (plan.test == bench_test::tagged_latency) {
    return std::make_unique<tagged_ping_pong>(session, plan);
  }
  return std::make_unique<message_ping_pong>(session, plan);
}

} // namespace weft::cli
