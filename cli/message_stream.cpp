#include <cstddef>
#include <span>

#include "payload_sequence.hpp"
#include "workload.hpp"

namespace weft::cli {
namespace {

/// Sends plain or tagged messages as fast as weft takes them. Only the server's tally confirms
/// them.
class message_stream final : public workload {
public:
  message_stream(bench_session& session, const bench::plan& plan)
      : session_{session},
        payloads_{plan, session.service()},
        tagged_{plan.test == bench_test::tagged} {}

  void run(std::uint64_t count) override {
    for (; count > 0; --count) {
      const auto bytes = payloads_.current();
      session_.insist([&] {
        return bytes.size() < large_message_bytes ? send_small(bytes) : send_large(bytes);
      });
      payloads_.advance();
      ++sent_;
    }
  }

  void complete(bench_tally& tally) const override { tally.sent = sent_; }

private:
  static constexpr std::size_t max_large_in_flight = 16;

  [[nodiscard]] result<> send_small(std::span<const std::byte> bytes) const {
    return tagged_ ? session_.server().send_tagged(sent_, bytes).submit()
                   : session_.server().send(bench::data, bytes);
  }

  [[nodiscard]] result<> send_large(std::span<const std::byte> bytes) {
    if (large_in_flight_ == max_large_in_flight) {
      return tl::unexpected{error{errc::would_block}};
    }
    const auto done = [this](const result<>& outcome) {
      --large_in_flight_;
      session_.check(outcome);
    };
    auto started = tagged_ ? session_.server().send_tagged(sent_, bytes).then(done)
                           : session_.server().send(bench::data, bytes, done);
    large_in_flight_ += started ? 1U : 0U;
    return started;
  }

  bench_session& session_;
  payload_sequence payloads_;
  bool tagged_;
  std::uint64_t sent_ = 0;
  std::size_t large_in_flight_ = 0;
};

} // namespace

std::unique_ptr<workload> make_message_stream(bench_session& session, const bench::plan& plan) {
  return std::make_unique<message_stream>(session, plan);
}

} // namespace weft::cli
