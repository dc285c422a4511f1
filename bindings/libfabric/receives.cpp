#include <optional>

#include "messages.hpp"

namespace weft::libfabric {
namespace {

/// A receive that has passed its checks.
struct reception {
  [[nodiscard]] operation_options options() const noexcept {
    return {.context = reinterpret_cast<std::uintptr_t>(message->context),
            .allow_truncation = true};
  }

  [[nodiscard]] tag_pattern pattern() const noexcept { return {message->tag, message->ignore}; }

  transceiver* running;
  const fi_msg_tagged* message;
  const reporter* told;
  const peer* source; ///< Null for any.
};

/// FI_PEEK, alone or with FI_CLAIM or FI_DISCARD. It never returns data.
[[gnu::noinline]] ssize_t peek(const reception& wanted, std::uint64_t flags) {
  const auto& node = wanted.running->node();
  const auto* source = wanted.source;
  auto* context = wanted.message->context;
  auto seen = std::optional<receipt>{};
  if ((flags & (FI_CLAIM | FI_DISCARD)) == 0) {
    seen = source != nullptr ? source->in.probe(wanted.pattern()) : node.probe(wanted.pattern());
  } else if (auto claimed = source != nullptr ? source->in.claim(wanted.pattern())
                                              : node.claim(wanted.pattern())) {
    seen = claimed->info();
    if ((flags & FI_DISCARD) == 0) {
      wanted.running->keep_claim(context, std::move(*claimed));
    }
  }
  const auto& told = wanted.running->reporter_for(operation_kind::tagged_receive, FI_COMPLETION);
  if (told.queue == nullptr) {
    return -FI_ENOCQ;
  }
  if (seen) {
    told.queue->add(told.entry_for(context, *seen));
  } else if (source != nullptr && source->has_failed) {
    return -FI_ECONNRESET; // Or the program would go on asking for ever.
  } else {
    auto missing = told.entry_for(context);
    missing.seen.tag = wanted.message->tag;
    told.queue->add_failure({missing, FI_ENOMSG, 0, "no match"});
  }
  return 0;
}

[[gnu::noinline]] ssize_t receive_claimed(const reception& wanted, buffer<std::byte> target,
                                          bool discards) {
  auto* context = wanted.message->context;
  const auto claimed = wanted.running->take_claim(context);
  if (!claimed) {
    return -FI_EINVAL;
  }
  if (discards) {
    claimed->discard();
    wanted.told->succeed(wanted.told->entry_for(context, claimed->info()));
    return 0;
  }
  const auto started =
      claimed->receive(std::move(target), wanted.options()).then(wanted.told->on_received(context));
  if (!started) {
    wanted.running->keep_claim(context, *claimed);
  }
  return wanted.running->conclude(started);
}

ssize_t post(const endpoint& owner, const reception& wanted, buffer<std::byte>&& target,
             bool is_tagged, std::uint64_t flags) {
  auto& running = *wanted.running;
  const auto* source = wanted.source;
  auto* context = wanted.message->context;
  if ((flags & FI_CLAIM) != 0) [[unlikely]] {
    return receive_claimed(wanted, std::move(target), false);
  }
  if (const bool is_multi = (flags & FI_MULTI_RECV) != 0;
      !is_tagged && (is_multi || !running.line().is_empty())) {
    running.line().add({source != nullptr ? source->in : weft::endpoint{}, std::move(target),
                        wanted.told, context,
                        is_multi ? std::optional{owner.min_multi_receive()} : std::nullopt});
    return 0;
  }
  const auto describe = [&](const auto& from) {
    return is_tagged ? from.receive_tagged(wanted.pattern(), std::move(target), wanted.options())
                     : from.receive(std::move(target), wanted.options());
  };
  const auto receive = source != nullptr ? describe(source->in) : describe(running.node());
  return running.conclude(receive.then(wanted.told->on_received(context)));
}

} // namespace

ssize_t receive_message(fid_ep* self, const fi_msg_tagged& message, bool is_tagged,
                        std::uint64_t flags) {
  // A receive is complete when its data is there, whatever level it asks for.
  constexpr auto common =
      FI_COMPLETION | FI_MORE | FI_RECV | FI_REMOTE_CQ_DATA | FI_INJECT_COMPLETE | confirmed_levels;
  const auto& owner = owner_of<endpoint>(self);
  auto* running = owner.running();
  if (running == nullptr || !owner.has(FI_RECV | (is_tagged ? FI_TAGGED : FI_MSG))) [[unlikely]] {
    return running == nullptr ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
  }
  if ((flags & ~(common | (is_tagged ? FI_PEEK | FI_CLAIM | FI_DISCARD : FI_MULTI_RECV))) != 0 ||
      (flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_DISCARD) [[unlikely]] {
    return -FI_EBADFLAGS;
  }
  const auto& told = running->reporter_for(
      is_tagged ? operation_kind::tagged_receive : operation_kind::receive, flags);
  if (told.queue != nullptr && told.queue->is_full()) [[unlikely]] {
    return -FI_EAGAIN;
  }
  auto wanted = reception{running, &message, &told, nullptr};
  if (message.addr != FI_ADDR_UNSPEC && owner.has(FI_DIRECTED_RECV) &&
      (flags & (FI_PEEK | FI_CLAIM)) != FI_CLAIM) {
    wanted.source = running->peers().find(message.addr);
    if (wanted.source == nullptr) [[unlikely]] {
      return -FI_EINVAL;
    }
  }
  if ((flags & (FI_PEEK | FI_DISCARD)) != 0) [[unlikely]] {
    return (flags & FI_PEEK) != 0 ? peek(wanted, flags) : receive_claimed(wanted, {}, true);
  }
  const auto parts = std::span{message.msg_iov, message.iov_count};
  if (has_null_buffer(parts)) [[unlikely]] {
    return -FI_EFAULT;
  }
  if (parts.size() <= 1) [[likely]] {
    return post(owner, wanted, parts.empty() ? std::span<std::byte>{} : bytes_of(parts.front()),
                is_tagged, flags);
  }
  if (parts.size() > max_iovs || (flags & FI_MULTI_RECV) != 0) {
    return -FI_EINVAL;
  }
  auto joined = join_buffers<std::byte>(parts);
  return joined ? post(owner, wanted, std::move(*joined), is_tagged, flags)
                : -fabric_errno(joined.error());
}

} // namespace weft::libfabric
