#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace weft::detail {

/// Keeps a domain's connects to one address on one channel in the order of their calls.
///
/// A connect gets its number when the greeting has named the peer, and greetings can overtake each
/// other. So each dials only once the one before it has its number. Any thread.
class dial_order {
public:
  /// A place in a line. Destroying it leaves the line.
  class place {
  public:
    /// `wake` is called, under a lock, when it becomes the first.
    place(dial_order& owner, std::string line, std::function<void()> wake) : owner_{&owner} {
      const auto lock = std::scoped_lock{owner.mutex_};
      entry_ = owner.waiting_.emplace(std::move(line), std::move(wake)); // After its equals.
    }
    place(const place&) = delete;
    place& operator=(const place&) = delete;

    ~place() {
      const auto lock = std::scoped_lock{owner_->mutex_};
      const auto next = std::next(entry_);
      if (first() && next != owner_->waiting_.end() && next->first == entry_->first) {
        next->second();
      }
      owner_->waiting_.erase(entry_);
    }

    [[nodiscard]] bool is_first() const {
      const auto lock = std::scoped_lock{owner_->mutex_};
      return first();
    }

  private:
    [[nodiscard]] bool first() const {
      return owner_->waiting_.lower_bound(entry_->first) == entry_;
    }

    dial_order* owner_;
    std::multimap<std::string, std::function<void()>>::iterator entry_;
  };

private:
  std::mutex mutex_;
  std::multimap<std::string, std::function<void()>> waiting_;
};

} // namespace weft::detail
