#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "sim/awaiting.hpp"
#include "sim/ledger.hpp"
#include "sim/report_checker.hpp"
#include "sim/slow_callbacks.hpp"
#include "sim/start_tally.hpp"

namespace weft::sim {

/// Starts a node's operations with any options and in any style, and tells the ledger how they end.
class starter {
public:
  starter(world& home, ledger& books, slow_callbacks& slow, const runtime& node,
          session_log::life_id life)
      : world_{&home},
        books_{&books},
        slow_{&slow},
        life_{life},
        reports_{home, books, node},
        tally_{home, "operation"} {}

  [[nodiscard]] report_checker& reports() noexcept { return reports_; }

  /// `peer` is empty for a receive from any source.
  [[nodiscard]] operation_options any_options(std::size_t index, const endpoint& peer);

  /// `use` gets the value of a success. False if the operation was refused.
  template <class T, class Use>
  bool start(std::size_t index, const pending<T>& operation, Use use, bool injected = false);

  void cancel_all();

  /// No more deadlines and cancellations.
  void cooperate() noexcept { cooperative_ = true; }

private:
  enum class style : std::uint8_t { then, submit, awaited };

  template <class T>
  static result<T> outcome_in(const full_entry& entry);

  [[nodiscard]] style any_style(const operation_record& record, bool injected);
  /// `begin` starts the operation.
  bool note_start(std::size_t index, style how, const std::function<result<>()>& begin);
  void note_end(std::size_t index, const error& why);

  world* world_;
  ledger* books_;
  slow_callbacks* slow_;
  session_log::life_id life_;
  report_checker reports_;
  start_tally tally_;
  std::map<std::size_t, std::stop_source> stops_; ///< By operation.
  bool cooperative_ = false;
};

template <class T>
result<T> starter::outcome_in(const full_entry& entry) {
  if (entry.failure) {
    return tl::unexpected{entry.failure};
  }
  if constexpr (std::is_same_v<T, parcel>) {
    return *entry.reply;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(entry.data);
  } else {
    return {};
  }
}

template <class T, class Use>
bool starter::start(std::size_t index, const pending<T>& operation, Use use, bool injected) {
  const auto end = [this, index, use](const result<T>& outcome) {
    if constexpr (!std::is_void_v<T>) {
      if (outcome) {
        use(*outcome);
      }
    }
    note_end(index, outcome ? error{} : outcome.error());
  };
  const auto done = [this, index, end, injected](const result<T>& outcome) {
    if constexpr (!std::is_same_v<T, receipt>) {
      reports_.check(index, outcome ? errc::none : outcome.error().code(), injected);
    }
    end(outcome);
    if (outcome) {
      slow_->maybe_take_long();
    }
  };
  const auto how = any_style(books_->at(index), injected);
  const bool accepted = note_start(index, how, [&] {
    return how == style::awaited  ? start_awaiting<T>(operation, done)
           : how == style::submit ? operation.submit()
                                  : operation.then(done);
  });
  if (accepted && how == style::submit) {
    reports_.expect(index, [end](const full_entry& entry) { end(outcome_in<T>(entry)); });
  }
  return accepted;
}

} // namespace weft::sim
