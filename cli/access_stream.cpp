#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include <weft/transfer.hpp>

#include "payload_sequence.hpp"
#include "progress_count.hpp"
#include "workload.hpp"

namespace weft::cli {
namespace {

/// Keeps as many operations on the server's memory under way as weft takes, or if their payloads
/// are read, one in each slot. They may complete in any order.
class access_stream : public workload {
public:
  access_stream(bench_session& session, const bench::plan& plan)
      : session_{session}, plan_{plan}, memory_{session.ask_memory()}, busy_(plan.slots()) {}

  void run(std::uint64_t count) final {
    for (; count > 0; --count) {
      auto& busy = busy_[ring_.slot_of(started_)];
      while (plan_.reads_payloads() && busy.load(std::memory_order_acquire)) {
        session_.await_completions();
      }
      busy.store(true, std::memory_order_relaxed);
      start(started_++);
    }
    while (finished_.value() < started_) {
      session_.await_completions();
    }
  }

  void complete(bench_tally& tally) const override {
    tally = {.sent = started_, .received = finished_.value(), .wrong = tally.wrong + wrong_};
  }

protected:
  /// Returns once the operation is accepted. Its completion calls finish().
  virtual void start(std::uint64_t index) = 0;

  void finish(std::uint64_t index, bool right) noexcept {
    wrong_ += right ? 0U : 1U;
    busy_[ring_.slot_of(index)].store(false, std::memory_order_release); // Pairs with run().
    finished_.add();
  }

  bench_session& session_;
  bench::plan plan_;
  bench::slot_ring ring_{plan_};
  region_descriptor memory_;

private:
  std::vector<std::atomic<bool>> busy_;
  std::uint64_t started_ = 0;
  progress_count finished_;
  std::uint64_t wrong_ = 0;
};

/// The transfers of a test with ranges. Each slot's is prepared once, unless the payload moves.
class slot_transfers {
public:
  explicit slot_transfers(const bench::plan& plan) : prepared_(plan.slots()), moves_{plan.verify} {}

  /// `part_for` gives the transfer_part of a page, and `prepare` is transfer::put or get.
  template <class Part, class PartFor>
  const transfer& of_slot(std::size_t slot, const page_shuffle& shuffle,
                          result<transfer> (*prepare)(std::span<const Part>),
                          const PartFor& part_for) {
    auto& prepared = prepared_[slot];
    if (!prepared || moves_) {
      auto parts = std::vector<Part>{};
      std::ranges::transform(shuffle.pages(), std::back_inserter(parts), part_for);
      prepared = value_or_throw(prepare(parts));
    }
    return *prepared;
  }

private:
  std::vector<std::optional<transfer>> prepared_;
  bool moves_;
};

class put_stream final : public access_stream {
public:
  put_stream(bench_session& session, const bench::plan& plan)
      : access_stream{session, plan}, payloads_{plan, session.service()} {}

private:
  void start(std::uint64_t index) override {
    const auto& server = session_.server();
    const auto put = plan_.ranges == 0
                         ? server.put(payloads_.at(index), memory_, ring_.offset_of(index))
                         : server.run(transfer_for(index));
    const auto done = [this, index](const result<>& outcome) {
      finish(index, session_.check(outcome));
    };
    if (!plan_.reads_payloads()) {
      session_.insist([&] { return put.then(done); });
      return;
    }
    // A message waits for the puts before it. The slot is free once the server has looked at it.
    session_.insist(
        [&] { return put.then([this](const result<>& outcome) { session_.check(outcome); }); });
    session_.insist([&] { return server.send(bench::check, {}, done); });
  }

  const transfer& transfer_for(std::uint64_t index) {
    return transfers_.of_slot(ring_.slot_of(index), payloads_.shuffle(), transfer::put,
                              [&](const page_shuffle::page& each) {
                                return put_part{
                                    payloads_.at(index).subspan(each.source_offset, plan_.size),
                                    memory_, ring_.offset_of(index) + each.target_offset};
                              });
  }

  payload_sequence payloads_;
  slot_transfers transfers_{plan_};
};

class get_stream final : public access_stream {
public:
  get_stream(bench_session& session, const bench::plan& plan)
      : access_stream{session, plan},
        payloads_{plan, session.service()},
        buffers_(plan.slots() * plan.operation_bytes()) {}

private:
  void start(std::uint64_t index) override {
    const auto& server = session_.server();
    const auto get = plan_.ranges == 0
                         ? server.get(buffer_of(index), memory_, payloads_.offset_of(index))
                         : server.run(transfer_for(index));
    session_.insist([&] {
      return get.then([this, index](const result<>& outcome) {
        finish(index, session_.check(outcome) && payloads_.matches(index, buffer_of(index)));
      });
    });
  }

  const transfer& transfer_for(std::uint64_t index) {
    return transfers_.of_slot(ring_.slot_of(index), payloads_.shuffle(), transfer::get,
                              [&](const page_shuffle::page& each) {
                                return get_part{
                                    buffer_of(index).subspan(each.target_offset, plan_.size),
                                    memory_, payloads_.offset_of(index) + each.source_offset};
                              });
  }

  [[nodiscard]] std::span<std::byte> buffer_of(std::uint64_t index) noexcept {
    return std::span{buffers_}.subspan(ring_.offset_of(index), plan_.operation_bytes());
  }

  payload_sequence payloads_;
  std::vector<std::byte> buffers_;
  slot_transfers transfers_{plan_};
};

/// Adds 1 to a word that starts at 0, so each addition finds its own index.
template <atomic_word Word>
class atomic_stream final : public access_stream {
public:
  using access_stream::access_stream;

  void complete(bench_tally& tally) const override {
    const auto total = tally.received;
    access_stream::complete(tally);
    tally.wrong += is_right(total, tally.sent) ? 0U : 1U;
  }

private:
  void start(std::uint64_t index) override {
    const auto add = session_.server().template fetch_atomic<Word>(atomic_op::add, memory_, 0, 1);
    session_.insist([&] {
      return add.then([this, index](const result<Word>& found) {
        finish(index, session_.check(found) && is_right(*found, index));
      });
    });
  }

  [[nodiscard]] bool is_right(std::uint64_t value, std::uint64_t additions) const noexcept {
    return !plan_.verify || value == static_cast<Word>(additions);
  }
};

} // namespace

std::unique_ptr<workload> make_access_stream(bench_session& session, const bench::plan& plan) {
  if (plan.test == bench_test::put) {
    return std::make_unique<put_stream>(session, plan);
  }
  if (plan.test == bench_test::get) {
    return std::make_unique<get_stream>(session, plan);
  }
  if (plan.size == sizeof(std::uint32_t)) {
    return std::make_unique<atomic_stream<std::uint32_t>>(session, plan);
  }
  return std::make_unique<atomic_stream<std::uint64_t>>(session, plan);
}

} // namespace weft::cli
