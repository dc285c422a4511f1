#include "sim/thread_crew.hpp"

namespace weft::sim {
namespace {

thread_local thread_index own_index = 0;

} // namespace

thread_crew::thread_crew() {
  for (thread_index index = 1; index < size; ++index) {
    helpers_.at(index - 1) = std::thread{[this, index] { serve(index); }};
  }
}

thread_crew::~thread_crew() {
  for (thread_index index = 1; index < size; ++index) {
    {
      const auto lock = std::scoped_lock{mutex_};
      running_ = index;
      deed_ = nullptr;
    }
    woken_.at(index).notify_one();
    helpers_.at(index - 1).join();
  }
}

thread_index thread_crew::current() noexcept {
  return own_index;
}

void thread_crew::run_on(thread_index thread, const std::function<void()>& deed) {
  if (thread == 0) {
    return deed();
  }
  auto lock = std::unique_lock{mutex_};
  running_ = thread;
  deed_ = &deed;
  woken_.at(thread).notify_one();
  woken_.front().wait(lock, [this] { return running_ == 0; });
}

void thread_crew::serve(thread_index self) {
  own_index = self;
  while (true) {
    auto lock = std::unique_lock{mutex_};
    woken_.at(self).wait(lock, [&] { return running_ == self; });
    const auto* deed = deed_;
    lock.unlock();
    if (deed == nullptr) {
      return;
    }
    (*deed)();
    lock.lock();
    running_ = 0;
    lock.unlock();
    woken_.front().notify_one();
  }
}

} // namespace weft::sim
