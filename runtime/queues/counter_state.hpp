#pragma once

#include "runtime/queues/waitable.hpp"

namespace weft::detail {

/// What is behind a weft::completion_counter. Any thread.
class counter_state final : public waitable {
public:
  using waitable::waitable;

  void count(bool success) {
    const auto lock = std::scoped_lock{mutex_};
    ++(success ? values_.successes : values_.errors);
    announce_news();
  }

  [[nodiscard]] counter_values read() {
    const auto lock = std::scoped_lock{mutex_};
    errors_shown_ = values_.errors;
    clear_news();
    return values_;
  }

  [[nodiscard]] result<> wait(std::uint64_t threshold, duration timeout) {
    auto lock = std::unique_lock{mutex_};
    const auto shown = errors_shown_;
    const auto ended = [&] { return values_.successes >= threshold || values_.errors != shown; };
    return block(lock, deadline_after(timeout), ended).and_then([&] {
      errors_shown_ = values_.errors;
      return values_.errors == shown ? result<>{} : fail(errc::error_pending);
    });
  }

private:
  counter_values values_;
  std::uint64_t errors_shown_ = 0;
};

} // namespace weft::detail
