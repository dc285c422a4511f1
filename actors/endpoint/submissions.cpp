#include "actors/endpoint/submissions.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

// These headers never reach a link, so they are free to mean more.
constexpr std::uint8_t has_extra = 0x80;
constexpr frame_type flush_entry = frame_type::none;

} // namespace

std::byte* submissions::make_room(std::size_t size) {
  if (frames_.size() - end_ < size) {
    std::copy(frames_.data() + begin_, frames_.data() + end_, frames_.data());
    end_ -= std::exchange(begin_, 0);
    frames_.resize(std::max(frames_.size(), 2 * (end_ + size)));
  }
  return frames_.data() + end_;
}

void submissions::add(frame_header header, extra more) {
  auto* place = make_room(frame_bytes(header.size));
  if (more.op.tracked() || header.type != frame_type::message) {
    header.flags = has_extra;
    more.weight = sizeof more + (more.source.owner ? more.source.bytes.size() : 0);
    weight_ += more.weight;
    extras_.push(std::move(more));
  }
  store(place, header);
  end_ += frame_bytes(header.size);
  weight_ += frame_bytes(header.size);
}

void submissions::add_large(message_id id, large_source source, operation waiting) {
  add({frame_type::offer, 0, id, 0}, {std::move(waiting), std::move(source)});
}

void submissions::add_flush(operation waiting) {
  add({flush_entry}, {std::move(waiting)});
}

void submissions::pop(frame_header header) {
  begin_ += frame_bytes(header.size);
  weight_ -= frame_bytes(header.size) + (header.flags == has_extra ? extras_.pop().weight : 0);
  if (empty()) {
    begin_ = end_ = 0;
  }
}

void submissions::append(submissions& later) {
  if (empty()) {
    std::swap(*this, later);
    return;
  }
  const auto moved = const_bytes{later.frames_}.subspan(later.begin_, later.end_ - later.begin_);
  copy_bytes(make_room(moved.size()), moved);
  end_ += moved.size();
  later.begin_ = later.end_ = 0;
  while (!later.extras_.empty()) {
    extras_.push(later.extras_.pop());
  }
  weight_ += std::exchange(later.weight_, 0);
}

bool submissions::enter(outbound& out, frame_header header, extra* more) {
  if (more != nullptr && !out.can_track()) {
    return false;
  }
  if (header.type == frame_type::message) {
    auto* body = out.reserve(header.size);
    if (body == nullptr) {
      return false;
    }
    copy_bytes(body, {frames_.data() + begin_ + header_bytes, header.size});
    if (more == nullptr) {
      out.commit(header.id, header.size);
    } else {
      out.commit(header.id, header.size, std::move(more->op));
    }
  } else if (header.type == flush_entry) {
    out.flush(std::move(more->op));
  } else if (out.can_offer(more->source.owner != nullptr)) {
    out.offer(header.id, std::move(more->source), std::move(more->op));
  } else {
    return false;
  }
  return true;
}

void submissions::drain_into(outbound* out, const std::function<time_point()>& clock) {
  while (!empty()) {
    const auto header = load<frame_header>(frames_.data() + begin_);
    auto* more = header.flags == has_extra ? &extras_.front() : nullptr;
    if (more == nullptr || !more->expired) {
      const bool overdue =
          more != nullptr && more->op.limits && more->op.overdue(clock()) != errc::none;
      if (out == nullptr || overdue || !enter(*out, header, more)) {
        return;
      }
    }
    pop(header);
  }
}

errc submissions::forbidden_gap(time_point now) const {
  for (const auto& more : extras_) {
    if (const auto why = more.op.forbidden_gap(now); why != errc::none) {
      return why;
    }
  }
  return errc::none;
}

void submissions::expire(time_point now, session_host& host) {
  for (auto& more : extras_) {
    const auto why = more.op.overdue(now);
    if (why != errc::none && more.op.forbidden_gap(now) == errc::none) {
      const auto outcome = more.op.id ? because(errc::not_sent, error{why}) : error{why};
      more.expired = true;
      more.source = {};
      host.complete(std::exchange(more.op, {}), failure{outcome});
    }
  }
}

std::uint64_t submissions::abort(const error& cause, session_host& host) {
  std::uint64_t messages = 0;
  while (!empty()) {
    const auto header = load<frame_header>(frames_.data() + begin_);
    auto more = header.flags == has_extra ? std::move(extras_.front()) : extra{};
    pop(header);
    messages += header.type != flush_entry && !more.expired ? 1 : 0;
    if (more.op.done) {
      host.complete(std::move(more.op), failure{because(errc::not_sent, cause)});
    }
  }
  return messages;
}

time_point submissions::next_deadline() const {
  auto earliest = never;
  for (const auto& more : extras_) {
    earliest = std::min(earliest, more.op.deadline());
  }
  return earliest;
}

void submissions::trim() {
  if (empty()) {
    *this = {};
  }
}

} // namespace weft::detail
