#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <thread>

#include "memory/pages.hpp"
#include "memreg/notifier.hpp"
#include "support/waiting.hpp"

namespace weft::test {

/// A real notifier whose thread can be kept from reading.
class late_reader {
public:
  late_reader() = default;
  late_reader(const late_reader&) = delete;
  late_reader& operator=(const late_reader&) = delete;
  ~late_reader() { catch_up(); }

  [[nodiscard]] const std::shared_ptr<detail::notifier>& source() const { return source_; }

  /// Has another thread unmap watched memory, and maps it again while that event is still unread.
  void replace_unnoticed(std::span<std::byte> bytes) {
    *held_ = true;
    unmapper_ = std::thread{[bytes] { munmap(bytes.data(), bytes.size()); }};
    eventually([&] { return msync(bytes.data(), bytes.size(), MS_ASYNC) != 0; });
    pages::map(bytes.data(), bytes.size(), MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE);
  }

  void catch_up() {
    *held_ = false;
    if (unmapper_.joinable()) {
      unmapper_.join();
    }
  }

private:
  std::shared_ptr<std::atomic<bool>> held_ = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<detail::notifier> source_ = must(detail::notifier::start([held = held_] {
    while (*held) {
      std::this_thread::yield();
    }
  }));
  std::thread unmapper_;
};

} // namespace weft::test
