#include "services/stream_frames.hpp"

#include <cstring>
#include <utility>

#include <fmt/core.h>

namespace weft::detail {
namespace {

constexpr std::size_t max_stream_window_bytes = std::size_t{1} << 30U;

/// Bytes after it are a later release's, or its body.
template <class Fixed>
std::optional<Fixed> read_front(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Fixed)) {
    return std::nullopt;
  }
  auto value = Fixed{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

} // namespace

std::optional<stream_opening> stream_opening::parse(std::span<const std::byte> bytes) {
  const auto opening = read_front<stream_opening>(bytes);
  return opening && opening->magic == expected_magic ? opening : std::nullopt;
}

std::optional<stream_frame> stream_frame::parse(std::span<const std::byte> bytes) {
  const auto header = read_front<stream_frame_header>(bytes);
  if (!header || header->kind > stream_frame_kind::credit) {
    return std::nullopt;
  }
  const auto body = bytes.subspan(sizeof *header);
  const auto credit =
      header->kind == stream_frame_kind::credit ? read_front<std::uint64_t>(body) : 0;
  return credit ? std::optional{stream_frame{*header, body, *credit}} : std::nullopt;
}

result<> check(const stream_limits& limits) {
  if (limits.window_bytes < min_stream_window_bytes ||
      limits.window_bytes > max_stream_window_bytes) {
    return tl::unexpected{
        error{errc::invalid_argument, "a stream's window_bytes must be from 64 KiB to 1 GiB"}};
  }
  return {};
}

result<> stream_inbox::handle(const stream_frame& frame) {
  const bool is_end = frame.header.kind == stream_frame_kind::end;
  if (has_ended_ || (is_end ? !partial_.bytes.empty()
                            : arrived_ >= credit_ || frame.body.size() > max_stream_part_bytes)) {
    return tl::unexpected{
        error{errc::protocol_error, "the stream's other end wrote without credit, or out of turn"}};
  }
  if (is_end) {
    has_ended_ = true;
    return {};
  }
  if (frame.body.size() > limits_.max_item_bytes - partial_.bytes.size()) {
    return tl::unexpected{
        error{errc::message_too_large,
              fmt::format("an item is longer than its reader's max_item_bytes of {}",
                          limits_.max_item_bytes)}};
  }
  partial_.bytes.insert(partial_.bytes.end(), frame.body.begin(), frame.body.end());
  partial_.cost += stream_cost(frame.body.size());
  arrived_ += stream_cost(frame.body.size());
  if (frame.header.kind == stream_frame_kind::last_part) {
    items_.push_back(std::exchange(partial_, {}));
  }
  return {};
}

byte_stream::item stream_inbox::take() {
  auto oldest = std::move(items_.front());
  items_.pop_front();
  freed_ += oldest.cost;
  return std::move(oldest.bytes);
}

void stream_inbox::clear() noexcept {
  items_.clear();
  partial_ = {};
}

std::optional<std::uint64_t> stream_inbox::poll_credit() noexcept {
  if (items_.empty()) { // The item that is to be read next may be longer than the window.
    freed_ += std::exchange(partial_.cost, 0);
  }
  const auto available = freed_ + limits_.window_bytes;
  if (has_ended_ || available - credit_ < limits_.window_bytes / 2) {
    return std::nullopt;
  }
  return credit_ = available;
}

} // namespace weft::detail
