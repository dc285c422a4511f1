// What the service layer reads of a peer's: metadata, trace context, the frames of a stream, and a
// node's status.

#include <weft/metadata.hpp>
#include <weft/trace.hpp>

#include "fuzz/target.hpp"
#include "services/stream_frames.hpp"
#include "transport/protocol/operation_header.hpp"
#include "transport/protocol/status_pages.hpp"

namespace weft::detail::fuzz {
namespace {

void check_metadata(std::string_view input) {
  const auto header = frame_header{
      frame_type::message,
      static_cast<std::uint8_t>(flags_of(operation_kind::call) | frame_flag::has_metadata)};
  const auto opened = operation_header::read({header, 0, bytes_of_text(input)});
  if (!opened) {
    return;
  }
  touch(opened->payload);
  const auto given = metadata_view{text_of_bytes(opened->metadata)};
  auto copy = metadata{};
  for (const auto& [key, value] : given.entries()) {
    require(given.find(key).has_value(), "each key is found");
    if (const auto added = copy.set(key, value); !added) {
      require_printable(added.error().message());
    } else {
      require(copy.view().find(key) == value, "a value survives being set");
    }
  }
  auto passed = downstream{given, std::nullopt, {}};
  const auto parent = passed.metadata().view().find(trace_parent::key);
  require(!parent || trace_parent::parse(*parent), "only a valid traceparent is passed on");
}

void check_trace_parent(std::string_view input) {
  if (const auto parent = trace_parent::parse(input)) {
    require(to_string(*parent).substr(2) == input.substr(2, 53), "a traceparent survives printing");
  }
}

/// Each frame follows its length, in one byte. A length of zero has the host read an item.
void check_stream(std::string_view input) {
  constexpr std::size_t longest_item = 500;
  std::ignore = stream_opening::parse(bytes_of_text(input));
  auto inbox = stream_inbox{{min_stream_window_bytes, longest_item}, min_stream_window_bytes};
  auto credit = std::uint64_t{min_stream_window_bytes};
  while (!input.empty()) {
    const auto bytes = input.substr(1, static_cast<unsigned char>(input.front()));
    input.remove_prefix(1 + bytes.size());
    const auto frame = stream_frame::parse(bytes_of_text(bytes));
    if (frame && frame->header.kind != stream_frame_kind::credit && !inbox.handle(*frame)) {
      return;
    }
    if (bytes.empty() && inbox.has_item()) {
      require(inbox.take().size() <= longest_item, "no item is past the limit");
    }
    const auto next = inbox.poll_credit().value_or(credit);
    require(std::exchange(credit, next) <= next, "credit never falls");
  }
}

void check_status(std::string_view input) {
  if (const auto status = unpack_status({}, input)) {
    require_printable(status->refused_dials.last_error.message());
    require_printable(status->refused_peers.last_error.message());
    require(unpack_status({}, pack_status(*status))->methods.size() == status->methods.size(),
            "a status survives packing");
  }
}

void run_services(std::string_view input) {
  check_metadata(input);
  check_trace_parent(input);
  check_stream(input);
  check_status(input);
}

corpus services_seeds() {
  const auto parent = to_string(trace_parent{{1}, {2}, 1});
  const auto given = metadata{{"traceparent", parent}, {"tracestate", "a=b"}, {"tenant", "blue"}};
  auto call = operation_header_bytes{};
  call.add_metadata(bytes_of_text(given.view().packed()));
  auto frames = std::string{};
  for (const auto kind : {stream_frame_kind::part, stream_frame_kind::last_part,
                          stream_frame_kind::credit, stream_frame_kind::end}) {
    const auto header = stream_frame_header{stream_id{7}, kind};
    frames += static_cast<char>(sizeof header + 8);
    frames += std::string{text_of_bytes(bytes_of(header))} + "8 bytes." + '\0';
  }
  return {parent, std::string{text_of_bytes(call.bytes())}, frames,
          pack_status({.actors = {{"runtime"}},
                       .peers = {{.dialled = true}},
                       .methods = {{"kv.get"}},
                       .key_fingerprints = {"0123abcd"},
                       .refused_dials = {1, error{errc::authentication_failed}}})};
}

} // namespace

const target services_target{"services", run_services, services_seeds};

} // namespace weft::detail::fuzz
