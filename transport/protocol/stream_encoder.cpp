#include "transport/protocol/stream_encoder.hpp"

namespace weft::detail {
namespace {

constexpr std::array<std::byte, 8> padding{};

} // namespace

std::span<const const_bytes> stream_encoder::pending(log_position limit) {
  if (!backed_up()) {
    begin_round(limit);
  }
  return std::span{parts_}.subspan(first_, count_ - first_);
}

void stream_encoder::add(const_bytes part) noexcept {
  if (!part.empty()) {
    parts_[count_++] = part;
  }
}

void stream_encoder::begin_round(log_position limit) {
  first_ = 0;
  count_ = 0;

  auto* end = control_.data();
  while (end + sizeof(control_frame) <= control_.data() + control_.size()) {
    const auto frame = session_->poll_control();
    if (!frame) {
      break;
    }
    end = copy_bytes(end, frame->whole());
  }
  add({control_.data(), end});

  auto& log = session_->out().log();
  log.publish();
  limit = std::min(limit, log.published());
  for (round_end_ = position_; round_end_ < limit;) { // Twice at most: it is a ring.
    const auto run = log.run(round_end_, limit);
    add(run);
    round_end_ += run.size();
  }

  const auto chunk =
      chunk_bytes_ == 0 ? std::nullopt : session_->out().bulk().peek_chunk(chunk_bytes_);
  if (chunk) {
    session_->out().bulk().lend_chunk(*chunk);
    chunk_of_ = chunk->place.message;
    store(chunk_prefix_.data(), chunk->header());
    store(chunk_prefix_.data() + header_bytes, chunk->place);
    add(chunk_prefix_);
    add(chunk->data);
    add(std::span{padding}.first(-chunk->data.size() % padding.size()));
  }
}

void stream_encoder::consume(std::size_t size) {
  while (backed_up() && size >= parts_[first_].size()) {
    size -= parts_[first_++].size();
  }
  if (backed_up()) {
    parts_[first_] = parts_[first_].subspan(size);
  } else {
    position_ = round_end_;
  }
  // The peer may confirm the message as soon as it has the data, with the padding still to come.
  const bool data_taken =
      !backed_up() || (first_ + 1 == count_ && parts_[first_].data() >= padding.data() &&
                       parts_[first_].data() < padding.data() + padding.size());
  if (chunk_of_ && data_taken) {
    session_->out().bulk().chunk_returned(*chunk_of_);
    chunk_of_.reset();
  }
}

} // namespace weft::detail
