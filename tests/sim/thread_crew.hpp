#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>

namespace weft::sim {

/// One of the hosts' threads. The thread that runs the scenario is 0.
using thread_index = std::size_t;

/// Real threads that last for a run, since weft tells callers apart by their thread. Only one
/// thread runs at a time, so a seed still gives one run.
class thread_crew {
public:
  static constexpr std::size_t size = 3;

  thread_crew();
  thread_crew(const thread_crew&) = delete;
  thread_crew& operator=(const thread_crew&) = delete;
  ~thread_crew();

  /// Returns when that thread has done `deed`. For thread 0.
  void run_on(thread_index thread, const std::function<void()>& deed);

  [[nodiscard]] static thread_index current() noexcept;

private:
  void serve(thread_index self);

  std::mutex mutex_;
  std::array<std::condition_variable, size> woken_;
  thread_index running_ = 0;
  const std::function<void()>* deed_ = nullptr; ///< Null tells the running thread to end.
  std::array<std::thread, size - 1> helpers_;
};

} // namespace weft::sim
