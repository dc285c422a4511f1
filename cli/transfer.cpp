#include "transfer.hpp"

#include <utility>

#include <fmt/core.h>

#include "failure.hpp"
#include "stream_protocol.hpp"

namespace weft::cli {

void transfer::fail(const std::string& reason) {
  update([&] {
    interrupted_ = decided_;
    if (!std::exchange(decided_, true)) {
      failure_ = reason;
    }
  });
}

void transfer::succeed() {
  update([&] {
    decided_ = true;
    end_ = clock::now();
  });
}

void transfer::start_worker() {
  worker_ = std::thread{[self = shared_from_this()] {
    try {
      self->move_bytes();
    } catch (const std::exception& problem) {
      self->fail(problem.what());
    }
  }};
}

void transfer::conclude() {
  auto lock = std::unique_lock{mutex_};
  changed_.wait(lock, [&] { return decided_; });
  const auto reason = failure_;
  const auto peer = peer_;
  lock.unlock();

  if (worker_.joinable()) {
    // After a failure the worker may be stuck in its file. It keeps this object alive.
    reason ? worker_.detach() : worker_.join();
  }
  if (reason) {
    constexpr auto farewell = std::chrono::seconds{1};
    deliver(peer, stream::give_up, std::as_bytes(std::span{*reason}), farewell);
    peer.close(farewell);
    throw failure{*reason};
  }
}

std::string transfer::summary(std::uint64_t bytes) {
  const auto link = peer_.info().link;
  const auto lock = std::scoped_lock{mutex_};
  const auto elapsed = seconds{end_ - start_};
  auto text = fmt::format("{} over {} in {} ({})", format_bytes(bytes), to_string(link),
                          format_time(elapsed),
                          format_byte_rate(static_cast<double>(bytes) / elapsed.count()));
  if (resumptions_ > 0) {
    text += fmt::format("; broken links replaced: {}", resumptions_);
  }
  return text;
}

void transfer::deliver(const endpoint& peer, message_id id, std::span<const std::byte> bytes,
                       duration limit) {
  const auto settled = std::make_shared<bool>(false);
  const auto done = [settled, self = shared_from_this()](const result<>& /*any*/) {
    self->update([&] { *settled = true; });
  };
  if (peer.send(id, bytes, done)) {
    auto lock = std::unique_lock{mutex_};
    changed_.wait_for(lock, limit, [&] { return *settled || interrupted_; });
  }
}

} // namespace weft::cli
