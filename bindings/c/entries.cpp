#include "entries.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace weft::detail::c {

entry::entry(std::uint32_t entry_kind, void* host_context) noexcept : weft_entry{} {
  internal = this;
  kind = entry_kind;
  context = host_context;
  error = "";
}

entry& entry::of(const weft_entry* given, std::uint32_t wanted_kind) {
  if (required(given, "entry").internal != given) {
    reject("entry", "is not one that weft made; a copy of one will not do");
  }
  if (wanted_kind != 0 && given->kind != wanted_kind) {
    reject("entry", "is not of the kind that this function takes");
  }
  return *static_cast<entry*>(const_cast<weft_entry*>(given));
}

void entry::set_peer(const weft::endpoint& peer) noexcept {
  peer_.peer = peer;
  endpoint = peer ? &peer_ : nullptr;
}

void entry::set_bytes(std::span<const std::byte> viewed) noexcept {
  bytes = viewed.data();
  size = viewed.size();
}

void entry::describe(const weft::error& why) {
  status = static_cast<weft_status>(why.code());
  cause = static_cast<weft_status>(why.cause());
  application_status = why.status();
  sentence_ = why ? why.message() : std::string{};
  error = sentence_.c_str();
}

void entry::describe(const endpoint_event& happened) {
  describe(happened.cause);
  set_peer(happened.endpoint);
  event = static_cast<std::uint32_t>(happened.kind);
  pause_ns = static_cast<std::uint64_t>(happened.pause.count());
  unconfirmed = happened.unconfirmed;
  id = static_cast<std::uint16_t>(happened.id);
}

void entry::describe(const receipt& received) {
  set_peer(received.source);
  size = received.size;
  overflow = received.overflow;
  tag = received.tag;
  value = received.data.value_or(0);
  flags =
      static_cast<std::uint32_t>((received.data ? WEFT_FLAG_REMOTE_DATA : 0) |
                                 (received.from_earlier_session ? WEFT_FLAG_EARLIER_SESSION : 0));
}

void entry::describe(parcel reply) noexcept {
  body_ = std::move(reply);
  set_bytes(body_.bytes());
}

void entry::describe(request asked) noexcept {
  set_peer(asked.endpoint());
  id = static_cast<std::uint16_t>(asked.id());
  describe(asked.body());
  subject_ = std::move(asked);
}

void entry::describe(claimed_message claimed) {
  describe(claimed.info());
  subject_ = std::move(claimed);
}

void entry::describe(message arrived) noexcept {
  set_peer(arrived.endpoint());
  id = static_cast<std::uint16_t>(arrived.id());
  set_bytes(arrived.bytes());
  subject_ = arrived;
}

void entry::borrow() {
  if (const auto* arrived = std::get_if<message>(&subject_)) {
    const auto& kept = subject_.emplace<loan>(message{*arrived}.borrow());
    set_bytes(kept.bytes());
    flags = kept.is_in_place() ? WEFT_FLAG_IN_PLACE : 0;
  }
}

std::unique_ptr<entry> entry::keep() {
  borrow();
  auto kept = std::make_unique<entry>(kind, context);
  static_cast<weft_entry&>(*kept) = *this;
  kept->internal = kept.get();
  kept->set_peer(peer_.peer);
  kept->sentence_ = sentence_;
  kept->error = kept->sentence_.c_str();
  if (bytes == body_.bytes().data()) {
    kept->describe(body_);
  }
  kept->answered_ = answered_;
  if (const auto* borrowed = std::get_if<loan>(&subject_)) {
    kept->subject_ = *borrowed;
  } else {
    kept->subject_ = std::exchange(subject_, {});
  }
  return kept;
}

bool entry::is_intact() {
  if (size >= large_message_bytes) { // No other message is read in place.
    borrow();
  }
  const auto* borrowed = std::get_if<loan>(&subject_);
  return borrowed == nullptr || borrowed->is_intact();
}

request& entry::call() {
  if (!std::holds_alternative<request>(subject_)) {
    reject("entry", "has passed its call to the one that weft_entry_keep made");
  }
  return std::get<request>(subject_);
}

request& entry::call_to_answer() {
  auto& asked = call();
  if (std::exchange(answered_, true)) {
    reject("the call", "has been answered already");
  }
  return asked;
}

} // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_entry_keep(weft_entry* entry, weft_entry** kept) {
  return guarded([&] {
    required(kept, "kept") = nullptr;
    auto& given = entry::of(entry);
    if (given.is_the_hosts) {
      reject("entry", "is not a callback's, and lasts until it is freed anyway");
    }
    auto made = given.keep();
    made->is_the_hosts = true;
    *kept = made.release();
  });
}

weft_status weft_entry_free(weft_entry* entry) {
  return guarded([&] {
    if (entry == nullptr) {
      return;
    }
    if (!entry::of(entry).is_the_hosts) {
      reject("entry", "is a callback's, which weft frees itself");
    }
    delete &entry::of(entry);
  });
}

weft_status weft_entry_is_intact(const weft_entry* message, bool* intact) {
  return guarded(
      [&] { required(intact, "intact") = entry::of(message, WEFT_ENTRY_MESSAGE).is_intact(); });
}

weft_status weft_reply(weft_entry* call, const void* bytes, size_t size) {
  return guarded([&] {
    const auto reply = source_of(bytes, size);
    entry::of(call, WEFT_ENTRY_CALL).call_to_answer().reply(reply);
  });
}

weft_status weft_fail(weft_entry* call, int32_t application_status, const char* text) {
  return guarded([&] {
    const auto why = weft::error::of_status(application_status, std::string{text_of(text, "text")});
    entry::of(call, WEFT_ENTRY_CALL).call_to_answer().fail(why);
  });
}

weft_status weft_call_metadata(const weft_entry* call, const char* key, const char** value,
                               size_t* size) {
  return guarded([&] {
    const auto found = entry::of(call, WEFT_ENTRY_CALL).call().metadata().find(text_of(key, "key"));
    required(value, "value") = found ? found->data() : nullptr;
    required(size, "size") = found ? found->size() : 0;
  });
}

weft_status weft_call_time_left(const weft_entry* call, uint64_t* time_left_ns) {
  return guarded([&] {
    const auto& asked = entry::of(call, WEFT_ENTRY_CALL).call();
    auto& left = required(time_left_ns, "time_left_ns");
    if (asked.stop_token().stop_requested()) {
      left = 0;
    } else if (const auto deadline = asked.deadline()) {
      const weft::duration rest = *deadline - std::chrono::steady_clock::now();
      left = static_cast<uint64_t>(std::max(rest, weft::duration{}).count());
    } else {
      left = WEFT_FOREVER;
    }
  });
}
