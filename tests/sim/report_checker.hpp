#pragma once

#include <functional>
#include <map>

#include <weft/weft.hpp>

#include "sim/ledger.hpp"
#include "sim/world.hpp"

namespace weft::sim {

/// A node's completion queue and counter, which have to tell the same story as its callbacks.
/// An operation that was submitted has no callback, and ends when its entry is read.
class report_checker {
public:
  report_checker(world& home, ledger& books, const runtime& node)
      : world_{&home},
        books_{&books},
        queue_{node.open_completion_queue().value()},
        counter_{node.open_counter().value()} {}

  [[nodiscard]] bindings for_endpoints() const { return {{queue_, counter_}, {queue_}}; }

  /// From the callback of an operation that was sent. Its context is its index.
  void check(std::size_t index, errc outcome, bool injected) {
    read_all();
    const auto entry = outcomes_.extract(index);
    books_->check(injected && outcome == errc::none ? !entry : entry && entry.mapped() == outcome,
                  index, "has another entry than its callback had");
    ++(outcome == errc::none ? expected_.successes : expected_.errors);
    const auto counted = counter_.read();
    books_->check(counted.successes == expected_.successes && counted.errors == expected_.errors,
                  index, "was counted wrongly");
  }

  void expect(std::size_t index, std::function<void(const full_entry&)> end) {
    submitted_.emplace(index, std::move(end));
  }

  /// Called before the clock moves, so that the ledger learns when a submitted operation ended.
  void read_submitted() {
    if (!submitted_.empty()) {
      read_all();
    }
  }

  void read_all() {
    auto entries = std::array<full_entry, 1>{};
    while (true) {
      if (const auto failed = queue_.read_error()) {
        take(*failed, failed->failure.code());
      } else if (queue_.read(std::span<full_entry>{entries}).value_or(0) != 0) {
        take(entries[0], errc::none);
      } else {
        return;
      }
    }
  }

private:
  void take(const full_entry& entry, errc outcome) {
    if ((entry.flags & entry_flag::remote_put) != 0) {
      world_->count("put with remote data");
      return books_->put_reported(entry.data);
    }
    if ((entry.flags & entry_flag::receive) != 0) {
      return;
    }
    if (const auto submitted = submitted_.extract(entry.context)) {
      ++(outcome == errc::none ? expected_.successes : expected_.errors);
      submitted.mapped()(entry);
    } else {
      books_->check(outcomes_.emplace(entry.context, outcome).second, entry.context,
                    "has two entries");
    }
  }

  world* world_;
  ledger* books_;
  completion_queue queue_;
  completion_counter counter_;
  counter_values expected_{};
  std::map<std::uint64_t, errc> outcomes_;
  std::map<std::uint64_t, std::function<void(const full_entry&)>> submitted_;
};

} // namespace weft::sim
