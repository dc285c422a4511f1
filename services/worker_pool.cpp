#include <weft/executor.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

namespace weft {
namespace detail {
namespace {

using work_item = std::function<void()>;

void run_quietly(const work_item& work) noexcept {
  try {
    work();
  } catch (...) { // Nobody is there to tell.
  }
}

/// The threads share this, since the last handle to their pool may be destroyed in one of them.
struct work_queue {
  void serve() {
    for (auto lock = std::unique_lock{mutex};; lock.lock()) {
      changed.wait(lock, [this] { return is_closed || !waiting.empty(); });
      if (is_closed) {
        return;
      }
      const auto work = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      run_quietly(work);
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<work_item> waiting;
  bool is_closed = false;
};

class strand : public std::enable_shared_from_this<strand> {
public:
  explicit strand(executor underlying) noexcept : underlying_{std::move(underlying)} {}

  void add(work_item work) {
    auto lock = std::unique_lock{mutex_};
    waiting_.push_back(std::move(work));
    if (!std::exchange(is_scheduled_, true)) {
      lock.unlock();
      schedule();
    }
  }

private:
  /// If it is destroyed unused, no turn is coming.
  struct turn {
    explicit turn(std::shared_ptr<strand> owner) noexcept : line{std::move(owner)} {}
    turn(const turn&) = delete;
    turn& operator=(const turn&) = delete;

    ~turn() {
      if (line) {
        auto dropped = std::deque<work_item>{}; // Outside the lock.
        const auto lock = std::scoped_lock{line->mutex_};
        dropped.swap(line->waiting_);
        line->is_scheduled_ = false;
      }
    }

    std::shared_ptr<strand> line;
  };

  void schedule() {
    underlying_([next = std::make_shared<turn>(shared_from_this())] {
      std::exchange(next->line, nullptr)->run_batch();
    });
  }

  /// Only what waits now, so that a busy strand lets other work have the thread in between.
  void run_batch() {
    auto lock = std::unique_lock{mutex_};
    auto batch = std::exchange(waiting_, {});
    lock.unlock();
    for (; !batch.empty(); batch.pop_front()) {
      run_quietly(batch.front());
    }
    lock.lock();
    is_scheduled_ = !waiting_.empty();
    if (is_scheduled_) {
      lock.unlock();
      schedule();
    }
  }

  executor underlying_;
  std::mutex mutex_;
  std::deque<work_item> waiting_;
  bool is_scheduled_ = false;
};

} // namespace

class worker_pool_state {
public:
  worker_pool_state() = default;
  worker_pool_state(const worker_pool_state&) = delete;
  worker_pool_state& operator=(const worker_pool_state&) = delete;

  ~worker_pool_state() {
    auto lock = std::unique_lock{queue->mutex};
    queue->is_closed = true;
    auto dropped = std::exchange(queue->waiting, {});
    lock.unlock();
    queue->changed.notify_all();
    dropped.clear();
    for (auto& thread : threads) {
      thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
    }
  }

  std::shared_ptr<work_queue> queue = std::make_shared<work_queue>();
  std::vector<std::thread> threads;
};

} // namespace detail

worker_pool::worker_pool(std::size_t threads)
    : state_{std::make_shared<detail::worker_pool_state>()} {
  if (threads == 0) {
    throw std::invalid_argument{"a worker pool needs at least one thread"};
  }
  while (state_->threads.size() < threads) {
    state_->threads.emplace_back([queue = state_->queue] { queue->serve(); });
  }
}

void worker_pool::operator()(std::function<void()> work) const {
  auto& queue = *state_->queue;
  auto lock = std::unique_lock{queue.mutex};
  queue.waiting.push_back(std::move(work));
  lock.unlock();
  queue.changed.notify_one();
}

executor in_order(executor underlying) {
  return [line = std::make_shared<detail::strand>(std::move(underlying))](
             std::function<void()> work) { line->add(std::move(work)); };
}

} // namespace weft
