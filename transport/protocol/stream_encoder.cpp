#include "transport/protocol/stream_encoder.hpp"

#include "base/exhaustion.hpp"

namespace weft::detail {
namespace {

constexpr std::array<std::byte, 8> padding{};

} // namespace

std::span<const const_bytes> stream_encoder::pending(log_position limit) {
  if (!backed_up()) {
    begin_round(limit);
  }
  return {parts_.data() + first_, parts_.size() - first_};
}

void stream_encoder::add(const_bytes part) {
  if (!part.empty()) {
    parts_.push_back(part);
  }
}

void stream_encoder::begin_round(log_position limit) {
  first_ = 0;
  parts_.clear();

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
    add_chunk(*chunk);
  }
}

// The kernel often copies a write to the start of a page, with `rep movsb`. On AMD's Zen 3 that
// takes twice as long if the data then lies a few bytes further into its page than it did, which a
// header in front of it would see to. A filler gives it the same place in a cache line.
void stream_encoder::add_prefix(const outgoing_chunk& chunk) {
  constexpr auto prefix_bytes = header_bytes + sizeof chunk.place;
  auto gap = reinterpret_cast<std::uintptr_t>(chunk.data.front().data()) - prefix_bytes;
  for (const auto part : parts_) {
    gap -= part.size();
  }
  gap = session_->out().bulk().is_streaming() ? gap & max_filler_bytes : 0;
  chunk_prefix_ = {};
  if (gap != 0) {
    store(chunk_prefix_.data(),
          frame_header{frame_type::filler, 0, {}, static_cast<std::uint32_t>(gap - header_bytes)});
  }
  store(chunk_prefix_.data() + gap, chunk.header());
  store(chunk_prefix_.data() + gap + header_bytes, chunk.place);
  add(std::span{chunk_prefix_}.first(gap + prefix_bytes));
}

[[gnu::noinline]] void stream_encoder::add_chunk(const outgoing_chunk& whole) {
  constexpr auto max_gathered_bytes = max_chunk_spans * min_span_bytes;
  auto chunk = whole.first(whole.data.first_spans(max_chunk_spans).size());
  const bool gathers = chunk.data.size() < std::min(whole.data.size(), max_gathered_bytes);
  chunk = gathers ? whole.first(max_gathered_bytes) : chunk;
  add_prefix(chunk);
  data_begin_ = parts_.size();
  if (gathers) {
    copied_.resize(chunk.data.size());
    chunk.data.gather_into(copied_.data());
    add(copied_);
  } else {
    chunk.data.for_each([this](const_bytes span) { add(span); });
  }
  data_end_ = parts_.size();
  add(std::span{padding}.first(-chunk.data.size() % padding.size()));
  session_->out().bulk().lend_chunk(chunk);
  chunk_of_ = chunk.place.message;
}

/// The chunk's header has promised its length, so the rest goes from a copy.
bool stream_encoder::give_back(transfer_id id) noexcept {
  if (chunk_of_ != id) {
    return false;
  }
  const auto begin = parts_.begin() + static_cast<std::ptrdiff_t>(std::max(first_, data_begin_));
  const auto end = parts_.begin() + static_cast<std::ptrdiff_t>(data_end_);
  try {
    const auto may_fail = fallible_section{};
    auto rest = std::vector<std::byte>{};
    std::for_each(begin, end,
                  [&](const_bytes part) { rest.insert(rest.end(), part.begin(), part.end()); });
    copied_ = std::move(rest);
  } catch (const std::bad_alloc&) {
    return false;
  }
  *begin = copied_;
  parts_.erase(begin + 1, end);
  chunk_of_.reset();
  return true;
}

void stream_encoder::trim() {
  if (!backed_up()) {
    first_ = 0;
    parts_.clear();
    parts_.shrink_to_fit();
    copied_ = decltype(copied_){};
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
  if (chunk_of_ && first_ >= data_end_) {
    session_->out().bulk().chunk_returned(*chunk_of_);
    chunk_of_.reset();
  }
}

} // namespace weft::detail
