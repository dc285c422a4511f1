#include "neighbour.hpp"

#include <algorithm>

namespace weft::detail::remote {
namespace {

/// What a waiting envelope costs beside its bytes.
constexpr std::size_t backlog_entry_bytes = 48;

/// What each sender may add to a full backlog. So a heartbeat or a request blocks none of CAF's
/// workers, nor its clock, while another actor floods.
constexpr std::size_t light_sender_bytes = std::size_t{64} << 10U;

struct envelope_parts {
  explicit envelope_parts(const envelope& whole)
      : header{whole.header()},
        each{header, std::as_bytes(std::span{whole.from}), std::as_bytes(std::span{whole.to}),
             whole.body} {}

  [[nodiscard]] std::vector<std::byte> joined() const {
    auto bytes = std::vector<std::byte>{};
    bytes.reserve(header.size() + each[1].size() + each[2].size() + each[3].size());
    for (const auto part : each) {
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
    return bytes;
  }

  std::array<std::byte, envelope::header_bytes> header;
  std::array<std::span<const std::byte>, 4> each;
};

} // namespace

neighbour::neighbour(endpoint session, std::string name, const middleman_options& options)
    : session_{std::move(session)},
      name_{std::move(name)},
      max_backlog_bytes_{options.max_backlog_bytes},
      when_full_{options.when_full} {}

bool neighbour::send(const envelope& sent) {
  const auto parts = envelope_parts{sent};
  const auto lock = std::scoped_lock{mutex_};
  if (!is_ended_ && backlog_.empty() && !is_held_) {
    const auto taken = session_.send_parts(middleman_message_id, parts.each);
    if (taken) {
      return true;
    }
    handle_refusal(taken.error());
  }
  if (!is_ended_) {
    note_backlog(backlog_bytes_ + backlog_.emplace_back(parts.joined()).size() +
                 backlog_entry_bytes);
  }
  return !is_ended_;
}

void neighbour::send_first(const envelope& sent) {
  if (!session_.deliver(middleman_message_id, envelope_parts{sent}.joined()).enqueue({})) {
    abandon();
  }
}

void neighbour::handle_refusal(const error& why) {
  const auto go_on = [self = shared_from_this()](const result<>& /*the next send tells*/) {
    const auto lock = std::scoped_lock{self->mutex_};
    self->awaits_room_ = false;
    self->drain();
  };
  if (why.code() != errc::would_block ||
      (!std::exchange(awaits_room_, true) && !session_.when_writable(go_on))) {
    end(std::nullopt); // In order, since the peer's last envelopes may still be on their way.
  }
}

void neighbour::drain() {
  while (!backlog_.empty() && !is_held_) {
    if (const auto taken = session_.send(middleman_message_id, backlog_.front()); !taken) {
      return handle_refusal(taken.error());
    }
    const auto freed = backlog_.front().size() + backlog_entry_bytes;
    backlog_.pop_front();
    note_backlog(backlog_bytes_ - freed);
  }
}

void neighbour::note_backlog(std::size_t bytes) {
  backlog_bytes_ = bytes;
  if (bytes > max_backlog_bytes_) {
    is_full_ = true;
  } else if (bytes == 0 || (is_full_ && bytes <= max_backlog_bytes_ / 2)) {
    is_full_ = false;
    bytes_by_sender_.clear();
    bytes_past_limit_ = 0;
    shrunk_.notify_all();
    for (const auto& source : std::exchange(paused_sources_, {})) {
      source.resume_delivery();
    }
  }
}

void neighbour::make_room(std::uint64_t sender, std::size_t bytes) {
  if (!is_full_) [[likely]] {
    return;
  }
  const bool may_wait = session_.domain().prepare_to_block().has_value();
  const auto cost = bytes + envelope::header_bytes + backlog_entry_bytes;
  auto lock = std::unique_lock{mutex_};
  if (!is_full_) {
    return;
  }
  const bool has_spare = bytes_past_limit_ + cost <= max_backlog_bytes_;
  if (when_full_ == full_backlog::give_up ||
      (!may_wait && bytes_past_limit_ > 2 * max_backlog_bytes_)) {
    end(duration::zero());
  } else if (!may_wait || (has_spare && bytes_by_sender_[sender] + cost <= light_sender_bytes)) {
    bytes_by_sender_[sender] += cost;
    bytes_past_limit_ += cost;
  } else {
    shrunk_.wait(lock, [this] { return !is_full_; });
  }
}

void neighbour::make_room_for(const neighbour& source) {
  const auto lock = std::scoped_lock{mutex_};
  if (is_full_ && when_full_ == full_backlog::give_up) {
    end(duration::zero());
  } else if (is_full_) {
    paused_sources_.emplace_back(source.session_).pause_delivery();
  }
}

void neighbour::set_held(bool is_held) {
  const auto lock = std::scoped_lock{mutex_};
  is_held_ = is_held;
  drain();
}

void neighbour::await_empty_backlog(std::chrono::steady_clock::time_point deadline) {
  auto lock = std::unique_lock{mutex_};
  shrunk_.wait_until(lock, deadline, [this] { return backlog_.empty(); });
}

void neighbour::abandon() {
  const auto lock = std::scoped_lock{mutex_};
  end(duration::zero());
}

void neighbour::end(std::optional<duration> timeout) {
  is_ended_ = true;
  backlog_.clear();
  note_backlog(0);
  session_.close(timeout);
}

} // namespace weft::detail::remote
