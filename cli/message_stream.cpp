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
        tagged_{plan.test == bench_test::tagged},
        lends_{plan.lend} {}

  void run(std::uint64_t count) override {
    for (; count > 0; --count) {
      const auto bytes = payloads_.current();
      if (bytes.size() < large_message_bytes && !lends_) {
        session_.insist([&] { return send_small(bytes); });
      } else {
        send_large(bytes);
      }
      payloads_.advance();
      ++sent_;
    }
  }

  void complete(bench_tally& tally) const override { tally.sent = sent_; }

private:
  [[nodiscard]] result<> send_small(std::span<const std::byte> bytes) const {
    return tagged_ ? session_.server().send_tagged(sent_, bytes).submit()
                   : session_.server().send(bench::data, bytes);
  }

  void send_large(std::span<const std::byte> bytes) {
    const auto done = [this](const result<>& outcome) { session_.check(outcome); };
    session_.insist([&] {
      if (lends_) {
        return session_.server().lend(bench::data, payloads_.current_slice()).then(done);
      }
      return tagged_ ? session_.server().send_tagged(sent_, bytes).then(done)
                     : session_.server().send(bench::data, bytes, done);
    });
  }

  bench_session& session_;
  payload_sequence payloads_;
  bool tagged_;
  bool lends_;
  std::uint64_t sent_ = 0;
};

} // namespace

std::unique_ptr<workload> make_message_stream(bench_session& session, const bench::plan& plan) {
  return std::make_unique<message_stream>(session, plan);
}

} // namespace weft::cli
