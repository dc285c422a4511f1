#include "runtime/session/delivery.hpp"

#include <stdexcept>
#include <utility>

#include "base/inlining.hpp"
#include "base/text.hpp"
#include "runtime/session/loan_state.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {

delivery::delivery(endpoint_state& endpoint, session_state& owner)
    : endpoint_{&endpoint},
      owner_{&owner},
      domain_{&endpoint.domain()},
      shard_{endpoint.shard().index},
      counters_{endpoint.shard().counters},
      traffic_{&counters_->on(transport::none)},
      waker_{[weak = endpoint.weak_from_this()] {
        if (const auto alive = weak.lock()) {
          alive->actor().send(delivery_changed{});
        }
      }},
      gate_{endpoint.loop(), unreported_, [&owner] { owner.resume(); }},
      memory_{endpoint.node(), waker_} {}

void delivery::hold_handle(bool held) {
  endpoint_state::drop_uncounted(self_);
  if (held) {
    self_ = endpoint_->uncounted_handle();
  }
}

void delivery::begin_session() {
  memory_.begin_session();
  retained_ = false;
}

[[WEFT_FLATTEN]] errc delivery::deliver(message_id id, const_bytes body, receive_buffer* landed) {
  if (landed == nullptr && !gate_.admits()) [[unlikely]] {
    return errc::would_block;
  }
  const auto* entry = handlers().find(id);
  if (entry == nullptr) [[unlikely]] {
    return errc::no_handler;
  }
  count_received(operation_kind::message, body.size());
  WEFT_ASSERT(endpoint_->loop().is_current() && !endpoint_->loop().is_borrowed());
  landed_ = landed;
  const auto arrived = message::parts{id, body, &self_, this};
  const bool handled =
      guarded({host_code::kind::message_handler, id}, [&] { entry->handler(message{arrived}); });
  if (retained_ && over_budget(true)) [[unlikely]] {
    owner_->protocol().in().hold();
  }
  return handled ? errc::none : errc::handler_failed;
}

[[gnu::noinline]] loan_outcome delivery::deliver_in_place(message_id id, message_number number,
                                                          const borrowed_bytes& lent) {
  auto no_buffer = receive_buffer{};
  lent_ = &lent;
  const auto status = deliver(id, lent.bytes, &no_buffer);
  lent_ = nullptr;
  const auto borrowed = std::move(borrowed_);
  if (borrowed.use_count() <= 1) {
    return {status};
  }
  const auto whole = critical_section{};
  borrowed->on_return(persistently([&] {
    return std::function<void()>{
        [weak = endpoint_->weak_from_this(),
         news = message_matched{endpoint_->session_key(), number, nullptr, status}] {
          if (const auto alive = weak.lock()) {
            alive->actor().send(news);
          }
        }};
  }));
  if (status != errc::none) {
    rejected(id, status);
  }
  return {status, true};
}

loan delivery::borrow(const_bytes body) {
  auto made = loan{};
  if (lent_ == nullptr) {
    made.state_ = std::make_shared<loan_state>(retain(body));
  } else {
    made.state_ = borrowed_ = borrowed_ ? borrowed_ : make_process_owned<loan_state>(*lent_);
  }
  return made;
}

[[gnu::noinline]] bool delivery::over_budget(bool is_delivering) {
  // Messages that are charged already have to go on: the first in line may wait for their bytes.
  const auto is_charged = [](const target_buffer& place) {
    return memory_budget::allocated(place.owner);
  };
  if (!retained_ || owner_->protocol().in().has_target_buffer(is_charged)) {
    return false;
  }
  // An endpoint that waited for a mere byte would leave the line before its message had room.
  const auto next = owner_->protocol().in().next_to_supply(is_delivering);
  const auto* entry = next ? handlers().find(next->first) : nullptr;
  const bool allocates =
      entry != nullptr && !entry->supplier && memory_.budget().admits(next->second);
  return retained_ = memory_.lacks_room_for(allocates ? next->second : 1);
}

payload delivery::retain(const_bytes body) {
  auto kept = payload{};
  const auto offset = memory_.payload_offset();
  if (landed_ != nullptr && memory_budget::allocated(landed_->owner)) {
    kept.owner_ = std::exchange(landed_, nullptr)->owner;
  } else {
    const auto block = memory_.budget().allocate(offset + body.size());
    copy_bytes(block.get() + offset, body);
    if (lent_ != nullptr && !lent_->is_intact()) {
      throw std::runtime_error{"the lender took the message back while it was being copied"};
    }
    kept.owner_ = block;
  }
  auto* start = static_cast<std::byte*>(kept.owner_.get()) + offset;
  kept.bytes_ = {start, body.size()};
  kept.headroom_ = {start - endpoint_->node().options.headroom_bytes, start};
  retained_ = true;
  return kept;
}

result<receive_buffer> delivery::supply(message_id id, std::size_t size) {
  const auto* entry = handlers().find(id);
  if (entry == nullptr) {
    return fail(errc::no_handler);
  }
  if (!entry->supplier) {
    return memory_.allocate_message(size);
  }
  auto buffer = result<receive_buffer>{};
  if (!guarded({host_code::kind::message_handler, id},
               [&] { buffer = entry->supplier(self_, size); })) {
    return fail(errc::handler_failed);
  }
  return buffer || buffer.error().code() == errc::would_block ? buffer : fail(errc::refused);
}

void delivery::rejected(message_id id, errc why) {
  const auto whole = critical_section{};
  counters_->undelivered_messages.add();
  const auto cause = why == errc::handler_failed
                         ? error{why, "the handler threw: " + escaped(thrown_)}
                     : why == errc::request_dropped
                         ? error{why, "the handler dropped the request without an answer"}
                     : why == errc::system_error ? out_of_memory()
                                                 : error{why};
  emit({.kind = event_kind::delivery_failed, .cause = cause, .id = id});
}

bool delivery::approve() {
  const auto handler = handlers().on_accept;
  auto wanted = handler == nullptr;
  if (handler) {
    call_host(*counters_, [&] { wanted = (*handler)(self_); });
  }
  return wanted;
}

void delivery::drop_link(const error& why) {
  owner_->drop_link(why);
}

} // namespace weft::detail
