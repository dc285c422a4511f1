#include "runtime/operations/submit.hpp"
#include "base/inlining.hpp"

#include <limits>

namespace weft::detail {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

// Flushes have room of their own, so that a sender that has filled the queue can wait for it to
// empty.
constexpr std::size_t flush_limit_bytes = 2 * submission_queue::limit_bytes + large_message_bytes +
                                          submission_queue::max_waits * sizeof(queued_operation);

/// Runs `push` on the queue of the endpoint that `state` now is, and announces what it added.
template <class Push>
result<> on_queue(endpoint_state& state, const Push& push) {
  while (true) {
    auto& current = state.current();
    const auto admitted = push(current);
    if (!admitted) {
      return admitted.error().code() == errc::would_block ? refuse(current)
                                                          : failure{admitted.error()};
    }
    if (*admitted == submission_queue::admission::first) {
      current.actor().send(work_submitted{});
    }
    if (*admitted != submission_queue::admission::moved) {
      return {};
    }
  }
}

/// Queues `wanted`, with `describe_frame` as in submission_queue::push.
template <class DescribeFrame>
result<> push(const submission& wanted, submission_queue::request asked, bool takes_credit,
              const DescribeFrame& describe_frame) {
  auto& state = **wanted.caller;
  auto op = operation{};
  const auto credit = credit_guard{op.report};
  if (wanted.has_limits()) {
    op.limits = make_limits(state, *wanted.options);
  }
  if (wanted.calls != nullptr) {
    op.timing = {wanted.calls, state.loop().events().now(), 1};
  }
  asked.caller = wanted.caller;
  asked.style = wanted.style;
  asked.report = report_request::of(wanted.options);
  const auto form = asked.form;
  return on_queue(state, [&](endpoint_state& current) {
    asked.credit = takes_credit ? current.bound().transmit() : nullptr;
    const bool tracked = asked.credit != nullptr || needs_tracking(wanted);
    asked.form = form == queued_form::small && !tracked ? queued_form::batch : form;
    return current.queue().push(asked, op, [&](queued_operation& entry, bool may_copy) {
      if (!may_copy || (asked.credit != nullptr && !op.report.side)) {
        std::ignore = refuse(current); // It waits in place of that.
      }
      describe_frame(entry, op, asked.form, may_copy);
    });
  });
}

/// The payload of a large operation: where the host lent it, or else a copy.
result<large_source> large_payload(const submission& wanted, const packer& fill) {
  if (wanted.lent != nullptr) {
    return large_source{*wanted.lent};
  }
  const auto size = wanted.payload_bytes;
  // NOLINTNEXTLINE(*-c-arrays)
  const auto copy = std::shared_ptr<std::byte[]>{new (std::nothrow) std::byte[size]};
  if (!copy) {
    return failure{error{errc::message_too_large,
                         "the message could not be copied, so send it with a completion: " +
                             out_of_memory().message(),
                         errc::limit_reached}};
  }
  fill(mutable_bytes{copy.get(), size});
  return large_source{scattered{const_bytes{copy.get(), size}}, copy};
}

/// Before a copy that is made outside the queue's lock, so that none is made in vain.
result<> check_room(const submission& wanted) {
  return on_queue(**wanted.caller,
                  [&](endpoint_state& current) { return current.queue().check({wanted.caller}); });
}

result<> enqueue_large(const submission& wanted, const packer& fill) {
  const bool is_copied = wanted.lent == nullptr;
  if (is_copied) {
    if (auto room = check_room(wanted); !room) {
      return room;
    }
  }
  auto payload = large_payload(wanted, fill);
  if (!payload) {
    return failure{payload.error()};
  }
  const auto limit = is_copied ? no_limit : submission_queue::limit_bytes;
  return push(
      wanted, {.form = queued_form::large, .limit = limit}, true,
      [&](queued_operation& entry, operation& op, queued_form /*large*/, bool /*may_copy*/) {
        entry.body.append(wanted.operation_header);
        entry.header = wanted.header;
        entry.copied_payload_bytes = 0;
        entry.payload = std::move(*payload);
        describe(op, wanted);
      });
}

void add_to_batch(queued_operation& batch, const submission& wanted, const packer& fill) {
  auto header = wanted.header;
  header.size = static_cast<std::uint32_t>(wanted.operation_header.size() + wanted.payload_bytes);
  auto* frame = batch.body.prepare(frame_bytes(header.size));
  store(frame, header);
  fill({copy_bytes(frame + header_bytes, wanted.operation_header), wanted.payload_bytes});
  batch.body.extend(frame_bytes(header.size));
}

/// Past the queue's limit, the payload stays where it is, since its owner is waiting anyway. An
/// inject's buffer is promised back at once.
void add_small(queued_operation& entry, operation& op, const submission& wanted, const packer& fill,
               bool may_copy) {
  may_copy = may_copy || (wanted.options != nullptr && wanted.options->inject);
  const auto copied = may_copy ? wanted.payload_bytes : 0;
  auto* payload = copy_bytes(entry.body.prepare(wanted.operation_header.size() + copied),
                             wanted.operation_header);
  if (may_copy) {
    fill({payload, copied});
  } else {
    entry.payload = {*wanted.lent};
    op.keep = wanted.owner != nullptr ? *wanted.owner : nullptr;
  }
  entry.body.extend(wanted.operation_header.size() + copied);
  entry.header = wanted.header;
  entry.copied_payload_bytes = copied;
  describe(op, wanted);
}

result<> enqueue_small(const submission& wanted, const packer& fill, std::size_t limit) {
  return push(wanted, {.limit = limit}, true,
              [&](queued_operation& entry, operation& op, queued_form form, bool may_copy) {
                form == queued_form::batch ? add_to_batch(entry, wanted, fill)
                                           : add_small(entry, op, wanted, fill, may_copy);
              });
}

} // namespace

[[WEFT_FLATTEN, gnu::noinline]] void take_callback(operation& op, any_callback& done) noexcept {
  WEFT_ASSERT(op.done.index() == 0);
  std::construct_at(&op.done, std::move(done));
}

[[gnu::noinline]] failure refuse(endpoint_state& state) {
  if (state.loop().is_current()) {
    state.shard().counters->back_pressure.add();
  } else {
    state.shard().counters->submitter_back_pressure.fetch_add(1, std::memory_order_relaxed);
  }
  return fail(errc::would_block);
}

[[gnu::noinline]] std::unique_ptr<operation_limits> make_limits(endpoint_state& state,
                                                                const operation_options& options) {
  auto made = std::make_unique<operation_limits>();
  made->reset_on_gap = options.reset_on_gap;
  if (options.timeout) {
    made->deadline = after(state.loop().events().now(), *options.timeout);
  }
  if (!options.stop.token().stop_possible()) {
    return made;
  }
  made->on_stop.emplace(options.stop.token(), [limits = made.get(), weak = state.weak_from_this()] {
    limits->cancelled = true;
    if (const auto alive = weak.lock()) {
      alive->current().actor().send(
          operation_cancelled{{limits->deadline, limits->queued_at}, limits->deferred_as});
    }
  });
  return made;
}

[[gnu::noinline]] result<> check_options(const submission& wanted) {
  if (wanted.payload_bytes > max_message_bytes) {
    return fail(errc::message_too_large, "a message is at most 1 TiB long");
  }
  if (wanted.options->inject && wanted.is_large()) {
    return fail(errc::message_too_large,
                "an inject, with its operation header, is shorter than 64 KiB");
  }
  if (wanted.options->data && (wanted.header.flags & frame_flag::has_immediate) == 0) {
    return fail(errc::invalid_argument, "only post, send_tagged and put carry remote data");
  }
  if (wanted.options->fail_fast && wanted.options->reset_on_gap) {
    return fail(errc::invalid_argument, "fail_fast leaves a gap, which reset_on_gap forbids");
  }
  const auto why = wanted.fails_fast() ? (*wanted.caller)->current().unavailability() : error{};
  return why ? failure{because(errc::not_sent, why)} : result<>{};
}

[[gnu::noinline]] result<bool> request_rendezvous_now(endpoint_state& state,
                                                      const submission& wanted,
                                                      const packer& fill) {
  auto no_copy = error{};
  const auto write = [&](outbound& out, bool tracked) -> std::optional<logged_at> {
    if (!out.can_request_rendezvous(wanted.operation_header.size(), wanted.lent == nullptr)) {
      return std::nullopt;
    }
    auto payload = large_payload(wanted, fill);
    if (!payload) {
      no_copy = payload.error();
      return std::nullopt;
    }
    return out.write_rendezvous_request(wanted.header, wanted.operation_header, tracked, *payload);
  };
  const bool written = write_now(state, wanted, write);
  return no_copy ? failure{no_copy} : result<bool>{written};
}

[[gnu::noinline]] bool read_mapped_now(endpoint_state& state, const submission& wanted) {
  auto& direct = state.owned().direct_gets();
  auto source = direct.resolve(wanted.header, wanted.operation_header);
  return source && write_now(state, wanted, [&](outbound& /*out*/, bool /*always tracked*/) {
           return direct.write(*source, *wanted.targets);
         });
}

[[gnu::noinline]] result<> enqueue(const submission& wanted, const packer& fill) {
  if (wanted.is_large()) {
    return enqueue_large(wanted, fill);
  }
  if (!wanted.host_fills) {
    return enqueue_small(wanted, fill, submission_queue::limit_bytes);
  }
  return check_room(wanted).and_then([&] {
    auto packed = std::vector<std::byte>(wanted.payload_bytes);
    fill(packed);
    return enqueue_small(
        wanted, [&packed](mutable_bytes target) { copy_bytes(target.data(), packed); }, no_limit);
  });
}

[[gnu::noinline]] result<> enqueue_wait(const submission& wanted, queued_form form) {
  // With a callback a flush has no entry, so it can be waited for while the bound queue is full.
  const bool takes_credit = form == queued_form::flush && wanted.done->index() == 0;
  return push(wanted, {.form = form, .limit = flush_limit_bytes}, takes_credit,
              [&](queued_operation& entry, operation& op, queued_form /*same*/, bool /*may_copy*/) {
                entry.header = {};
                op.done = std::move(*wanted.done);
                op.wakes_caller = wanted.wakes_caller;
              });
}

} // namespace weft::detail
