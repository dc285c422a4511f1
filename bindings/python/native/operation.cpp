#include "operation.hpp"

#include <algorithm>
#include <chrono>
#include <new>

namespace weft::python {

operation_state::operation_state(shared_node owner)
    : owner_{std::move(owner)}, place_{owner_->operations.take()} {}

operation_state::~operation_state() {
  if (buffers_) {
    owner_->discard(std::move(buffers_));
  }
  if (const auto* failure = std::get_if<error>(&outcome_);
      failure != nullptr && done_ && !is_observed_) {
    owner_->report_unobserved(*failure);
  }
}

void operation_state::announce() {
  place_.reset();
  peer_ = {};
  const auto lock = std::scoped_lock{mutex_};
  done_ = true;
  for (const auto& each : waiters_) {
    if (const auto* loop = std::get_if<awaiting_loop>(&each)) {
      loop->ended->push(operation_ended{loop->token});
    } else {
      std::get<sleeper>(each).wake();
    }
  }
  waiters_.clear();
}

operation::operation(const shared_node& owner) {
  std::ignore = owner->running();
  owner->collect();
  state_ = make_owned<operation_state>(owner);
  if (!state_->place_) {
    raise({errc::limit_reached,
           "1,048,576 operations of this runtime have not ended; wait for some before starting "
           "more"});
  }
}

operation operation::ended(const shared_node& owner) {
  auto made = operation{};
  made.state_ = make_owned<operation_state>(owner);
  made.state_->finish(result<>{});
  return made;
}

operation::~operation() {
  if (state_) {
    release_buffers();
  }
}

operation_options operation::options(py::handle timeout) const {
  return {.timeout = duration_of(timeout), .stop = state_->stop_.get_token()};
}

buffer<std::byte> operation::writing(py::handle target) {
  state_->buffers_ = std::make_unique<pinned>(target, use::write);
  return state_->buffers_->as_buffer<std::byte>();
}

void operation::release_buffers() const {
  if (state_->done_ || state_->owner_->has_stopped()) {
    state_->buffers_.reset();
    state_->also_kept_.reset();
    state_->owner_->collect();
  }
}

bool operation::is_done() const {
  if (state_->done_ || state_->owner_->has_stopped()) {
    return true;
  }
  state_->owner_->made.require_same_process();
  return false;
}

bool operation::wait(double seconds) const {
  if (is_done()) {
    return true;
  }
  const auto timeout = std::chrono::ceil<duration>(std::chrono::duration<double>{seconds});
  state_->owner_->sleep(timeout, [&](const sleeper& mine) {
    const auto lock = std::scoped_lock{state_->mutex_};
    auto& waiters = state_->waiters_;
    // A long wait comes in slices, with the same few sleepers.
    if (!state_->done_ && std::ranges::none_of(waiters, [&](const auto& each) {
          return std::holds_alternative<sleeper>(each) && std::get<sleeper>(each) == mine;
        })) {
      waiters.emplace_back(mine);
    }
    return !state_->done_;
  });
  return is_done();
}

bool operation::notify(const std::shared_ptr<inbox>& ended, std::uint64_t token) const {
  if (is_done()) {
    return false;
  }
  const auto lock = std::scoped_lock{state_->mutex_};
  if (!state_->done_) {
    state_->waiters_.emplace_back(operation_state::awaiting_loop{ended, token});
  }
  return !state_->done_;
}

py::object operation::value() const {
  if (!is_done()) {
    raise({errc::busy, "the operation has not ended"});
  }
  ignore_failure();
  release_buffers();
  const auto convert = [&]<class Outcome>(const Outcome& outcome) -> py::object {
    if constexpr (std::is_same_v<Outcome, error>) {
      raise(outcome);
    } else if constexpr (std::is_same_v<Outcome, parcel>) {
      return view_of(outcome);
    } else if constexpr (std::is_same_v<Outcome, receipt>) {
      return describe_receipt(state_->owner_, outcome);
    } else {
      return py::cast(outcome);
    }
  };
  return std::visit(convert, state_->outcome_);
}

void operation::cancel() const {
  ignore_failure();
  if (!state_->owner_->made.is_inherited()) {
    state_->stop_.request_stop();
  }
}

py::object describe_receipt(const shared_node& owner, const receipt& received) {
  return py::make_tuple(bound<endpoint>{owner, received.source}, received.size, received.tag,
                        received.data, received.overflow, received.from_earlier_session);
}

void define_operation(py::module_& module) {
  py::class_<operation>(module, "Operation")
      .def("done", &operation::is_done)
      .def("wait", &operation::wait)
      .def("value", &operation::value)
      .def("release_buffers", &operation::release_buffers)
      .def("cancel", &operation::cancel)
      .def("ignore_failure", &operation::ignore_failure);
}

} // namespace weft::python
