#include <weft/domain.hpp>
#include <weft/pending.hpp>
#include <weft/transfer.hpp>

#include "base/inlining.hpp"
#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/message_claim.hpp"
#include "runtime/session/atomics.hpp"
#include "transport/protocol/transfer_plan.hpp"

// The public calls that describe an operation. weft::pending starts it.

namespace weft {
namespace {

using detail::opcode;
using detail::operation_request;

/// Builds a request in its pending: moving one would cost as much as sending it. `finish` sets what
/// is particular to the operation.
template <class T, class Byte, class Finish>
pending<T> describe(opcode what, const std::shared_ptr<detail::endpoint_state>& peer,
                    const operation_options& options, buffer<Byte>&& local, const Finish& finish) {
  return {std::in_place, [&] {
            operation_request made; // Braces would have all of it cleared first.
            made.what = what;
            // These three are empty, and are made anew so that nothing has to be released.
            std::construct_at(&made.peer, peer);
            std::construct_at(&made.options, options);
            std::construct_at(&made.local.owner, std::move(local.owner));
            made.local.bytes = local.bytes;
            made.local.parts = local.parts;
            finish(made);
            return made;
          }};
}

constexpr auto nothing_more = [](operation_request& /*made*/) {};

auto with_id(message_id id) {
  return [id](operation_request& made) { made.id = id; };
}

auto at(const region_descriptor& region, std::uint64_t offset) {
  return [&region, offset](operation_request& made) {
    made.region = region;
    made.offset = offset;
  };
}

template <class Value, class T>
pending<Value> describe_atomic(const std::shared_ptr<detail::endpoint_state>& peer, atomic_op op,
                               const region_descriptor& region, std::uint64_t offset, T operand,
                               T expected, const operation_options& options) {
  const auto code = static_cast<unsigned>(op) | (std::is_signed_v<T> ? detail::signed_atomic : 0U);
  return describe<Value>(opcode::atomic, peer, options, buffer<std::byte>{},
                         [&](operation_request& made) {
                           made.width = sizeof(T);
                           made.id = static_cast<message_id>(code);
                           made.first = static_cast<std::uint64_t>(operand);
                           made.second = static_cast<std::uint64_t>(expected);
                           at(region, offset)(made);
                         });
}

pending<receipt> describe_receive(const std::shared_ptr<detail::endpoint_state>& peer,
                                  const std::shared_ptr<detail::domain_state>& domain,
                                  std::optional<tag_pattern> wanted, buffer<std::byte>&& target,
                                  const operation_options& options) {
  return describe<receipt>(wanted ? opcode::receive_tagged : opcode::receive, peer, options,
                           std::move(target), [&](operation_request& made) {
                             made.first = wanted.value_or(tag_pattern{}).tag;
                             made.second = wanted.value_or(tag_pattern{}).ignore;
                             std::construct_at(&made.home, domain);
                           });
}

pending<void> describe_run(const std::shared_ptr<detail::endpoint_state>& peer,
                           detail::transfer_run run, std::span<const std::byte> notification,
                           const operation_options& options) {
  // One that is too long is kept just long enough to be refused.
  notification = notification.first(std::min(notification.size(), large_message_bytes));
  auto local = buffer<const std::byte>{};
  local.owner = detail::persistently([&] {
    run.notification.assign(notification.begin(), notification.end());
    return std::make_shared<detail::transfer_run>(std::move(run));
  });
  return describe<void>(opcode::transfer, peer, options, std::move(local), nothing_more);
}

detail::match_pattern pattern_of(std::optional<tag_pattern> wanted) noexcept {
  const auto [tag, ignore] = wanted.value_or(tag_pattern{});
  return {{detail::match_key::any_source, wanted.has_value(), tag}, ignore};
}

} // namespace

[[WEFT_FLATTEN]] pending<void> endpoint::deliver(message_id id, buffer<const std::byte> source,
                                                 const operation_options& options) const {
  return describe<void>(opcode::message, state_, options, std::move(source), with_id(id));
}

[[WEFT_FLATTEN]] pending<void> endpoint::post(buffer<const std::byte> source,
                                              const operation_options& options) const {
  return describe<void>(opcode::post, state_, options, std::move(source), nothing_more);
}

[[WEFT_FLATTEN]] pending<void> endpoint::send_tagged(std::uint64_t tag,
                                                     buffer<const std::byte> source,
                                                     const operation_options& options) const {
  return describe<void>(opcode::tagged, state_, options, std::move(source),
                        [tag](operation_request& made) { made.first = tag; });
}

[[WEFT_FLATTEN]] pending<parcel> endpoint::call(message_id id, buffer<const std::byte> source,
                                                const operation_options& options) const {
  return describe<parcel>(opcode::call, state_, options, std::move(source), with_id(id));
}

[[WEFT_FLATTEN]] pending<void> endpoint::put(buffer<const std::byte> source,
                                             const region_descriptor& region, std::uint64_t offset,
                                             const operation_options& options) const {
  return describe<void>(opcode::put, state_, options, std::move(source), at(region, offset));
}

[[WEFT_FLATTEN]] pending<void> endpoint::get(buffer<std::byte> target,
                                             const region_descriptor& region, std::uint64_t offset,
                                             const operation_options& options) const {
  return describe<void>(opcode::get, state_, options, std::move(target), at(region, offset));
}

pending<void> endpoint::put(std::span<const put_part> parts,
                            const operation_options& options) const {
  return pending<void>{
      {.what = opcode::put, .peer = state_, .options = options, .put_parts = parts}};
}

pending<void> endpoint::get(std::span<const get_part> parts,
                            const operation_options& options) const {
  return pending<void>{
      {.what = opcode::get, .peer = state_, .options = options, .get_parts = parts}};
}

pending<void> endpoint::run(const transfer& prepared, const operation_options& options) const {
  return describe_run(state_, {prepared.plan_}, {}, options);
}

pending<void> endpoint::run_and_notify(const transfer& prepared, message_id id,
                                       std::span<const std::byte> notification,
                                       const operation_options& options) const {
  return describe_run(state_, {prepared.plan_, id}, notification, options);
}

pending<void> endpoint::lend(message_id id, const region_slice& slice,
                             const operation_options& options) const {
  return describe<void>(opcode::lend, state_, options, buffer<const std::byte>{slice}, with_id(id));
}

pending<void> endpoint::flush(const operation_options& options) const {
  return pending<void>{{opcode::flush, 0, {}, state_, options}};
}

template <atomic_word T>
pending<void> endpoint::atomic(atomic_op op, const region_descriptor& region, std::uint64_t offset,
                               std::type_identity_t<T> operand,
                               const operation_options& options) const {
  return describe_atomic<void, T>(state_, op, region, offset, operand, 0, options);
}

template <atomic_word T>
pending<T> endpoint::fetch_atomic(atomic_op op, const region_descriptor& region,
                                  std::uint64_t offset, std::type_identity_t<T> operand,
                                  const operation_options& options) const {
  return describe_atomic<T, T>(state_, op, region, offset, operand, 0, options);
}

template <atomic_word T>
pending<void> endpoint::compare_swap(const region_descriptor& region, std::uint64_t offset,
                                     std::type_identity_t<T> expected,
                                     std::type_identity_t<T> desired,
                                     const operation_options& options) const {
  return describe_atomic<void, T>(state_, detail::compare_swap_op, region, offset, desired,
                                  expected, options);
}

template <atomic_word T>
pending<T> endpoint::fetch_compare_swap(const region_descriptor& region, std::uint64_t offset,
                                        std::type_identity_t<T> expected,
                                        std::type_identity_t<T> desired,
                                        const operation_options& options) const {
  return describe_atomic<T, T>(state_, detail::compare_swap_op, region, offset, desired, expected,
                               options);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define WEFT_ATOMICS_ON(T)                                                                         \
  template pending<void> endpoint::atomic<T>(atomic_op, const region_descriptor&, std::uint64_t,   \
                                             T, const operation_options&) const;                   \
  template pending<T> endpoint::fetch_atomic<T>(atomic_op, const region_descriptor&,               \
                                                std::uint64_t, T, const operation_options&) const; \
  template pending<void> endpoint::compare_swap<T>(const region_descriptor&, std::uint64_t, T, T,  \
                                                   const operation_options&) const;                \
  template pending<T> endpoint::fetch_compare_swap<T>(const region_descriptor&, std::uint64_t, T,  \
                                                      T, const operation_options&) const
// NOLINTEND(bugprone-macro-parentheses)

WEFT_ATOMICS_ON(std::uint32_t);
WEFT_ATOMICS_ON(std::uint64_t);
WEFT_ATOMICS_ON(std::int32_t);
WEFT_ATOMICS_ON(std::int64_t);

[[WEFT_FLATTEN]] pending<receipt> endpoint::receive(buffer<std::byte> target,
                                                    const operation_options& options) const {
  return describe_receive(state_, nullptr, std::nullopt, std::move(target), options);
}

[[WEFT_FLATTEN]] pending<receipt> endpoint::receive_tagged(tag_pattern wanted,
                                                           buffer<std::byte> target,
                                                           const operation_options& options) const {
  return describe_receive(state_, nullptr, wanted, std::move(target), options);
}

std::optional<receipt> endpoint::probe(std::optional<tag_pattern> wanted) const {
  return state_ ? state_->domain().receives().probe(pattern_of(wanted), state_.get())
                : std::nullopt;
}

std::optional<claimed_message> endpoint::claim(std::optional<tag_pattern> wanted) const {
  return state_ ? detail::message_claim::take(state_->domain().receives().shared_from_this(),
                                              pattern_of(wanted), state_.get())
                : std::nullopt;
}

[[WEFT_FLATTEN]] pending<receipt> domain::receive(buffer<std::byte> target,
                                                  const operation_options& options) const {
  return describe_receive(nullptr, state_, std::nullopt, std::move(target), options);
}

[[WEFT_FLATTEN]] pending<receipt> domain::receive_tagged(tag_pattern wanted,
                                                         buffer<std::byte> target,
                                                         const operation_options& options) const {
  return describe_receive(nullptr, state_, wanted, std::move(target), options);
}

bool domain::cancel_receive(std::uint64_t context) const {
  return state_->receives().cancel_unmatched(context);
}

std::optional<receipt> domain::probe(std::optional<tag_pattern> wanted) const {
  return state_->receives().probe(pattern_of(wanted), nullptr);
}

std::optional<claimed_message> domain::claim(std::optional<tag_pattern> wanted) const {
  return detail::message_claim::take(state_->receives().shared_from_this(), pattern_of(wanted),
                                     nullptr);
}

} // namespace weft
