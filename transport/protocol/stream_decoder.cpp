#include "transport/protocol/stream_decoder.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// How much of a frame has to be contiguous. A chunk's data does not.
constexpr std::size_t contiguous_bytes(frame_header header) noexcept {
  return frame_bytes(header.type == frame_type::chunk ? sizeof(bulk_place) : header.size);
}

const_bytes take(const_bytes& input, std::size_t at_most) noexcept {
  const auto taken = input.first(std::min(input.size(), at_most));
  input = input.subspan(taken.size());
  return taken;
}

} // namespace

bool stream_decoder::feed(const_bytes input) {
  fed_bytes_ += input.size();
  auto alive = session_->linked();
  while (alive && !input.empty()) {
    if (is_in_chunk()) {
      alive = feed_chunk(input);
    } else if (padding_bytes_ != 0) {
      padding_bytes_ -= take(input, padding_bytes_).size();
    } else {
      alive = split_.empty() ? feed_whole_frames(input) : feed_split_frame(input);
    }
  }
  return alive;
}

bool stream_decoder::feed_gap(std::size_t size) {
  const auto header =
      split_.size() >= header_bytes ? load<frame_header>(split_.data()) : frame_header{};
  // An RMA notification becomes a tombstone if its put is given up while it waits to be sent.
  if ((header.type != frame_type::rma_notification && header.type != frame_type::tombstone) ||
      split_.size() + size != frame_bytes(header.size)) {
    return session_->violation("a gap that is not the end of an RMA notification");
  }
  split_.resize(split_.size() + size);
  auto nothing = const_bytes{};
  return feed_split_frame(nothing);
}

bool stream_decoder::feed_whole_frames(const_bytes& input) {
  while (input.size() >= header_bytes) {
    const auto header = load<frame_header>(input.data());
    if (!is_well_formed(header) || input.size() < contiguous_bytes(header)) {
      break;
    }
    const auto* body = take(input, contiguous_bytes(header)).data() + header_bytes;
    if (!dispatch(header, body)) {
      return false;
    }
    if (header.type == frame_type::chunk) {
      return true;
    }
  }
  return input.empty() || feed_split_frame(input);
}

[[gnu::noinline]] bool stream_decoder::feed_split_frame(const_bytes& input) {
  session_->note_partial_input();
  const auto fill_to = [&](std::size_t size) {
    const auto more = take(input, size - std::min(size, split_.size()));
    split_.insert(split_.end(), more.begin(), more.end());
    return split_.size() >= size;
  };
  if (!fill_to(header_bytes)) {
    return true;
  }
  const auto header = load<frame_header>(split_.data());
  if (!is_well_formed(header)) {
    return session_->violation("a frame of an unknown type or an impossible size");
  }
  if (!fill_to(contiguous_bytes(header))) {
    return true;
  }
  const bool alive = dispatch(header, split_.data() + header_bytes);
  split_.clear();
  return alive;
}

bool stream_decoder::dispatch(frame_header header, const std::byte* body) {
  if (header.type != frame_type::chunk) {
    return session_->handle_frame(header, body);
  }
  chunk_ = {load<bulk_place>(body), header.size - sizeof(bulk_place),
            static_cast<chunk_ticket>(header.id)};
  padding_bytes_ = frame_bytes(header.size) - contiguous_bytes(header) - chunk_.size;
  return session_->open_chunk(chunk_).has_value();
}

/// The room is looked up each time, so a target buffer can be taken back in the middle of a chunk.
[[gnu::noinline]] bool stream_decoder::feed_chunk(const_bytes& input) {
  const auto room = session_->room_for(chunk_);
  const auto data = take(input, chunk_.size);
  if (room && !room->empty()) {
    room->fill_from(data);
    return land(data.size());
  }
  pass(data.size());
  session_->note_partial_input();
  return room.has_value();
}

void stream_decoder::pass(std::size_t size) noexcept {
  constexpr std::size_t bytes_between_chunks = 1024;
  chunks_likely_until_ = fed_bytes_ + bytes_between_chunks;
  chunk_.place.offset += size;
  chunk_.size -= size;
}

bool stream_decoder::fed_directly(std::size_t size) {
  fed_bytes_ += size;
  return size == 0 || land(size);
}

bool stream_decoder::land(std::size_t size) {
  pass(size);
  session_->chunk_landed(chunk_.place.message, size);
  return session_->linked();
}

void stream_decoder::trim() {
  if (split_.empty()) {
    split_.shrink_to_fit();
  }
}

} // namespace weft::detail
