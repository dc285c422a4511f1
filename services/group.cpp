#include <weft/group.hpp>

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "services/owned_bytes.hpp"
#include "services/waiter.hpp"

namespace weft {
namespace detail {

/// What is behind a weft::group. Any thread; the host's code never runs under its mutex.
class group_state : public std::enable_shared_from_this<group_state> {
public:
  group_state(domain node, group_options options)
      : home{std::move(node)}, options_{std::move(options)} {}

  void add(const endpoint& peer) {
    const auto lock = std::scoped_lock{mutex_};
    if (!members_.contains(peer)) {
      members_.emplace(peer, std::make_shared<member>(member{peer}));
    }
  }

  void remove(const endpoint& peer) {
    change(false, [&](due_callbacks& /*due*/) {
      if (const auto found = members_.find(peer); found != members_.end()) {
        drop(*std::shared_ptr{found->second});
      }
    });
  }

  std::vector<endpoint> members() {
    const auto lock = std::scoped_lock{mutex_};
    auto all = std::vector<endpoint>{};
    for (const auto& [peer, state] : members_) {
      all.push_back(peer);
    }
    return all;
  }

  /// As async::starter. Without an id it is a flush.
  std::optional<result<>> start(std::optional<message_id> id, const buffer<const std::byte>& bytes,
                                completion done, const operation_options& options) {
    auto at_hand = std::optional<result<>>{};
    change(false, [&](due_callbacks& due) {
      if (id && awaited_ == 0 && waiting_.empty()) [[likely]] {
        send_to_all(*id, bytes, due);
        at_hand.emplace();
        return;
      }
      auto waiting = waiting_.has_room() ? waiter<void>::make(home, std::move(done), options)
                                         : tl::unexpected{error{errc::would_block}};
      if (waiting) {
        waiting_.push({std::move(*waiting), id, bytes});
      } else {
        at_hand.emplace(tl::unexpect, waiting.error());
      }
    });
    return at_hand;
  }

  const domain home;

private:
  enum class pace : std::uint8_t { keeping_up, awaited, skipped, removed };

  struct member {
    endpoint peer;
    pace state = pace::keeping_up;
    std::size_t backlog_bytes = 0;
    std::uint64_t unconfirmed = 0;
    std::uint64_t confirmed = 0;
    std::uint64_t missed = 0;
    std::uint64_t times_behind = 0;
  };

  struct waiting_send {
    std::shared_ptr<waiter<void>> waiting;
    std::optional<message_id> id;
    buffer<const std::byte> bytes;
  };

  /// A flush that has had its turn. It waits for these members to have confirmed so many.
  struct open_flush {
    std::shared_ptr<waiter<void>> waiting;
    std::vector<std::pair<std::shared_ptr<member>, std::uint64_t>> owed{};
  };

  static constexpr std::size_t message_overhead_bytes = 256;

  /// Runs `step` under the mutex, and then whatever it has let go on.
  template <class Step>
  void change(bool is_on_shard, const Step& step) {
    auto due = due_callbacks{};
    {
      const auto lock = std::scoped_lock{mutex_};
      step(due);
      advance(due);
    }
    is_on_shard ? due.run() : due.run_later(home);
  }

  void advance(due_callbacks& due) {
    while (awaited_ == 0 && !waiting_.empty()) {
      if (auto next = waiting_.pop(); !next.id) {
        begin_flush(std::move(next.waiting));
      } else if (next.waiting->claim()) {
        send_to_all(*next.id, next.bytes, due);
        due.add(std::move(next.waiting), {});
      }
    }
    std::erase_if(flushes_, [&](open_flush& each) {
      const auto has_paid = [](const auto& debt) {
        return debt.first->state == pace::removed || debt.first->confirmed >= debt.second;
      };
      while (!each.owed.empty() && has_paid(each.owed.back())) {
        each.owed.pop_back();
      }
      if (each.owed.empty() && each.waiting->claim()) {
        due.add(each.waiting, {});
      }
      return each.waiting->is_claimed();
    });
  }

  void begin_flush(std::shared_ptr<waiter<void>> waiting) {
    auto& flush = flushes_.emplace_back(open_flush{std::move(waiting)});
    for (const auto& [peer, each] : members_) {
      flush.owed.emplace_back(each, each->confirmed + each->unconfirmed);
    }
  }

  void send_to_all(message_id id, const buffer<const std::byte>& given, due_callbacks& due) {
    const auto bytes = owned(given);
    const auto cost = bytes.bytes.size() + message_overhead_bytes;
    for (auto next = members_.begin(); next != members_.end();) {
      const auto target = next++->second; // It may be evicted.
      if (target->state == pace::skipped) {
        ++target->missed;
      } else if (const auto sent = send_to(target, id, bytes, cost); !sent) {
        evict(*target, sent.error(), due);
      }
    }
  }

  result<> send_to(const std::shared_ptr<member>& target, message_id id,
                   const buffer<const std::byte>& bytes, std::size_t cost) {
    const auto confirm = [self = shared_from_this(), target, cost](const result<>& outcome) {
      self->change(true, [&](due_callbacks& due) { self->note_end(*target, cost, outcome, due); });
    };
    return target->peer.deliver(id, bytes).enqueue(confirm).map([&] {
      ++target->unconfirmed;
      target->backlog_bytes += cost;
      if (target->backlog_bytes >= options_.max_backlog_bytes) {
        fall_behind(target);
      }
    });
  }

  void fall_behind(const std::shared_ptr<member>& target) {
    set_pace(*target, pace::awaited);
    const auto give_up = [self = shared_from_this(), target,
                          time = ++target->times_behind](const result<>& /*either way*/) {
      self->change(true, [&](due_callbacks& due) {
        if (target->state != pace::awaited || target->times_behind != time) {
          return;
        }
        if (self->options_.policy == slow_member::skip) {
          return self->set_pace(*target, pace::skipped);
        }
        self->evict(*target, {errc::limit_reached, "it was behind for longer than the patience"},
                    due);
      });
    };
    if (options_.policy != slow_member::wait) {
      std::ignore = home.after(options_.patience, give_up); // Or else its messages have failed.
    }
  }

  void note_end(member& target, std::size_t cost, const result<>& outcome, due_callbacks& due) {
    --target.unconfirmed;
    ++target.confirmed;
    target.backlog_bytes -= cost;
    if (target.state == pace::removed) {
      return;
    }
    if (!outcome) {
      return evict(target, outcome.error(), due);
    }
    if (target.backlog_bytes <= options_.max_backlog_bytes / 2) {
      set_pace(target, pace::keeping_up);
      if (const auto missed = std::exchange(target.missed, 0); missed != 0 && options_.on_gap) {
        due.add([self = shared_from_this(), peer = target.peer, missed] {
          self->options_.on_gap(peer, missed);
        });
      }
    }
  }

  void set_pace(member& target, pace next) noexcept {
    awaited_ -= target.state == pace::awaited ? 1 : 0;
    awaited_ += next == pace::awaited ? 1 : 0;
    target.state = next;
  }

  /// The caller keeps `target`.
  void drop(member& target) {
    set_pace(target, pace::removed);
    members_.erase(target.peer);
  }

  void evict(member& target, const error& why, due_callbacks& due) {
    drop(target);
    if (options_.on_evicted) {
      due.add([self = shared_from_this(), peer = target.peer, why] {
        self->options_.on_evicted(peer, why);
      });
    }
  }

  const group_options options_;
  std::mutex mutex_;
  std::unordered_map<endpoint, std::shared_ptr<member>> members_;
  std::size_t awaited_ = 0; ///< Members that sends wait for.
  waiting_line<waiting_send> waiting_;
  std::vector<open_flush> flushes_;
};

} // namespace detail

group::group(const domain& node, group_options options)
    : state_{std::make_shared<detail::group_state>(node, std::move(options))} {}

void group::add(const endpoint& member) const {
  state_->add(member);
}

void group::remove(const endpoint& member) const {
  state_->remove(member);
}

std::vector<endpoint> group::members() const {
  return state_->members();
}

async<void> group::send(message_id id, buffer<const std::byte> bytes,
                        const operation_options& options) const {
  auto start = [state = state_, id, bytes = std::move(bytes)](completion done,
                                                              const operation_options& chosen) {
    if (bytes.parts != nullptr) {
      return std::optional<result<>>{
          tl::unexpected{error{errc::invalid_argument, "a group cannot send a buffer_list"}}};
    }
    return state->start(id, bytes, std::move(done), chosen);
  };
  return {state_->home, std::move(start), options};
}

async<void> group::flush(const operation_options& options) const {
  const auto start = [state = state_](completion done, const operation_options& chosen) {
    return state->start(std::nullopt, {}, std::move(done), chosen);
  };
  return {state_->home, start, options};
}

} // namespace weft
