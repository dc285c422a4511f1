#include "targets.hpp"

#include <future>
#include <stdexcept>

namespace weft::detail::c {
namespace {

void check(const weft_target& target) {
  if (target.kind > WEFT_TO_CALLER) {
    reject("the target's kind", "is not a WEFT_TO_ value");
  }
  if (target.kind == WEFT_TO_CALLBACK && target.callback == nullptr) {
    reject("the target's callback", "is NULL");
  }
  if (target.kind == WEFT_TO_QUEUE) {
    std::ignore = open(target.queue);
  }
}

template <class Subject>
std::function<void(Subject)> handler_for(const weft_target& target, std::uint32_t kind) {
  check(target);
  if (target.kind == WEFT_TO_CALLER) {
    reject("a handler's target", "cannot be the caller");
  }
  if (target.kind == WEFT_TO_NOBODY) {
    return {};
  }
  if (target.kind == WEFT_TO_CALLBACK) {
    return [target, kind](Subject subject) {
      auto made = entry{kind, target.context};
      made.describe(std::forward<Subject>(subject));
      target.callback(&made);
    };
  }
  return [queue = target.queue->state, context = target.context, kind](Subject subject) {
    auto made = std::make_unique<entry>(kind, context);
    if (kind == WEFT_ENTRY_EVENT) {
      made->in_queue = queue->events.take();
      if (!made->in_queue) {
        throw std::runtime_error{"too many events are waiting in the host's queue"};
      }
    }
    made->describe(std::forward<Subject>(subject));
    made->borrow();
    if (!queue->entries.push(std::move(made))) {
      throw std::runtime_error{"the host has freed the handler's queue"};
    }
  };
}

} // namespace

completion_target::completion_target(const weft_target& target, const void* buffer)
    : target_{target}, buffer_{buffer} {
  check(target);
  if (target.kind == WEFT_TO_CALLER && target.context != nullptr) {
    *static_cast<weft_entry**>(target.context) = nullptr;
    for_caller_ = new_entry(nullptr);
    for_caller_->is_the_hosts = true;
  }
}

void completion_target::require_listener() const {
  if (target_.kind == WEFT_TO_NOBODY) {
    reject("this operation", "needs a target, which learns when its buffer is free or its result");
  }
}

std::unique_ptr<entry> completion_target::new_entry(void* context) const {
  auto made = std::make_unique<entry>(WEFT_ENTRY_COMPLETION, context);
  made->bytes = buffer_;
  return made;
}

result<std::unique_ptr<entry>> completion_target::reserve_entry() const {
  auto place = target_.queue->state->completions.take();
  if (!place) {
    return tl::unexpected{error{errc::would_block, "the queue is at its capacity; read it first"}};
  }
  auto made = new_entry(target_.context);
  made->in_queue = std::move(place);
  return made;
}

result<> completion_target::start(const domain& home,
                                  const std::function<result<>(completion)>& begin) const {
  if (target_.kind != WEFT_TO_CALLER) {
    return with_callback<void>(begin);
  }
  const auto ended = std::make_shared<std::promise<result<>>>();
  auto outcome = ended->get_future();
  return tell_caller(
      home.prepare_to_block()
          .and_then([&] { return begin([ended](const result<>& how) { ended->set_value(how); }); })
          .and_then([&] { return outcome.get(); }));
}

message_handler message_handler_for(const weft_target& target) {
  return handler_for<message>(target, WEFT_ENTRY_MESSAGE);
}

call_handler call_handler_for(const weft_target& target) {
  return handler_for<request>(target, WEFT_ENTRY_CALL);
}

event_handler event_handler_for(const weft_target& target) {
  return handler_for<const endpoint_event&>(target, WEFT_ENTRY_EVENT);
}

} // namespace weft::detail::c
