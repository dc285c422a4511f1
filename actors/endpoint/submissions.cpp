#include "actors/endpoint/submissions.hpp"

#include <algorithm>

#include "base/exhaustion.hpp"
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

void submissions::add_frame(frame_header header) noexcept {
  store(frames_.data() + end_, header);
  end_ += frame_bytes(header.size);
  weight_ += frame_bytes(header.size);
}

void submissions::add(frame_header header, extra&& more) {
  std::ignore = make_room(frame_bytes(header.size));
  header.flags |= has_extra;
  more.weight = sizeof more + more.source.copied_bytes();
  weight_ += more.weight;
  extras_.push(std::move(more));
  add_frame(header);
}

void submissions::add_large(frame_header header, const_bytes envelope, large_source source,
                            operation& waiting) {
  header.type = frame_type::offer;
  header.size = static_cast<std::uint32_t>(envelope.size());
  copy_bytes(make_room(frame_bytes(header.size)) + header_bytes, envelope);
  extras_.make_room();
  add(header, {std::move(waiting), std::move(source)});
}

void submissions::add_absolution(std::shared_ptr<const message_number> put) {
  add({frame_type::message, flags_of(operation_kind::absolution), {}, sizeof *put},
      {.absolved = std::move(put)});
}

void submissions::add_flush(operation& waiting) {
  std::ignore = make_room(header_bytes);
  extras_.make_room();
  add({flush_entry}, {std::move(waiting)});
}

void submissions::pop(frame_header header) {
  begin_ += frame_bytes(header.size);
  weight_ -=
      frame_bytes(header.size) + ((header.flags & has_extra) != 0 ? extras_.pop().weight : 0);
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
  header.flags &= static_cast<std::uint8_t>(~has_extra);
  auto body = const_bytes{frames_.data() + begin_ + header_bytes, header.size};
  if (more != nullptr && !out.can_track()) {
    return false;
  }
  if (header.type == frame_type::message && is_nic_atomic(header) &&
      !out.admits_nic_atomic((header.flags & frame_flag::fenced) != 0)) {
    return false;
  }
  if (more != nullptr) {
    out.prepare_to_track(more->op);
  }
  if (more != nullptr && more->expired_put) {
    header = {frame_type::tombstone, flags_of(operation_kind::put)};
    body = {};
    *more->expired_put = out.sent();
  } else if (more != nullptr && more->absolved) {
    body = bytes_of(*more->absolved);
  } else if (more != nullptr && header.type == flush_entry) {
    out.flush(std::move(more->op));
    return true;
  } else if (more != nullptr && header.type == frame_type::offer) {
    const bool fits = out.can_offer(body.size(), more->source.owner != nullptr);
    if (fits) {
      out.track(out.offer(header, body, std::move(more->source)), std::move(more->op));
    }
    return fits;
  }
  auto* place = out.reserve(body.size());
  if (place == nullptr) {
    return false;
  }
  copy_bytes(place, body);
  if (more != nullptr && more->expired_put) {
    out.note_failed_put();
  } else if (more != nullptr && more->absolved) {
    out.note_absolution(*more->absolved);
  }
  const auto logged =
      out.commit(header, envelope::read({header, 0, body}).value_or(envelope{}).payload.size());
  if (more != nullptr) {
    out.track(logged, std::move(more->op));
  }
  return true;
}

void submissions::drain_into(outbound* out, const std::function<time_point()>& clock) {
  while (!empty()) {
    const auto header = load<frame_header>(frames_.data() + begin_);
    auto* more = (header.flags & has_extra) != 0 ? &extras_.front() : nullptr;
    if (more == nullptr || !more->expired || more->expired_put) {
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
      const auto whole = critical_section{};
      const auto outcome = more.op.id ? because(errc::not_sent, error{why}) : error{why};
      more.expired = true;
      more.source = {};
      if (more.op.kind == operation_kind::put) {
        host.put_failed(more.expired_put = std::make_shared<message_number>());
      }
      host.complete(std::exchange(more.op, {}), failure{outcome});
    }
  }
}

std::uint64_t submissions::abort(const error& cause, session_host& host) {
  std::uint64_t messages = 0;
  while (!empty()) {
    const auto header = load<frame_header>(frames_.data() + begin_);
    auto more = (header.flags & has_extra) != 0 ? std::move(extras_.front()) : extra{};
    pop(header);
    messages += header.type != flush_entry && !more.expired && !more.absolved ? 1U : 0U;
    if (more.op.awaited()) {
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
