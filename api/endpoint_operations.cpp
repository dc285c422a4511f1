#include <weft/domain.hpp>
#include <weft/pending.hpp>

#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/message_claim.hpp"
#include "runtime/session/atomics.hpp"

// The public calls that describe an operation. weft::pending starts it.

namespace weft {
namespace {

using detail::opcode;
using detail::operation_request;

buffer<const std::byte> as_const_buffer(buffer<std::byte> target) noexcept {
  auto same = buffer<const std::byte>{target.bytes};
  same.owner = std::move(target.owner);
  return same;
}

template <class T>
operation_request describe_atomic(const std::shared_ptr<detail::endpoint_state>& peer, atomic_op op,
                                  const region_descriptor& region, std::uint64_t offset, T operand,
                                  T expected, const operation_options& options) {
  const auto code = static_cast<unsigned>(op) | (std::is_signed_v<T> ? detail::signed_atomic : 0U);
  return {.what = opcode::atomic,
          .width = sizeof(T),
          .id = static_cast<message_id>(code),
          .peer = peer,
          .options = options,
          .first = static_cast<std::uint64_t>(operand),
          .second = static_cast<std::uint64_t>(expected),
          .region = region,
          .offset = offset};
}

operation_request describe_receive(std::shared_ptr<detail::endpoint_state> peer,
                                   std::shared_ptr<detail::domain_state> home,
                                   std::optional<tag_pattern> wanted, buffer<std::byte> target,
                                   const operation_options& options) {
  return {.what = wanted ? opcode::receive_tagged : opcode::receive,
          .peer = std::move(peer),
          .options = options,
          .local = as_const_buffer(std::move(target)),
          .first = wanted.value_or(tag_pattern{}).tag,
          .second = wanted.value_or(tag_pattern{}).ignore,
          .home = std::move(home)};
}

detail::match_pattern pattern_of(std::optional<tag_pattern> wanted) noexcept {
  const auto [tag, ignore] = wanted.value_or(tag_pattern{});
  return {{detail::match_key::any_source, wanted.has_value(), tag}, ignore};
}

} // namespace

pending<void> endpoint::deliver(message_id id, buffer<const std::byte> source,
                                const operation_options& options) const {
  return pending<void>{{opcode::message, 0, id, state_, options, std::move(source)}};
}

pending<void> endpoint::post(buffer<const std::byte> source,
                             const operation_options& options) const {
  return pending<void>{{opcode::post, 0, {}, state_, options, std::move(source)}};
}

pending<void> endpoint::send_tagged(std::uint64_t tag, buffer<const std::byte> source,
                                    const operation_options& options) const {
  return pending<void>{{opcode::tagged, 0, {}, state_, options, std::move(source), tag}};
}

pending<parcel> endpoint::call(message_id id, buffer<const std::byte> source,
                               const operation_options& options) const {
  return {std::in_place, [&] {
            return operation_request{opcode::call, 0, id, state_, options, std::move(source)};
          }};
}

pending<void> endpoint::put(buffer<const std::byte> source, const region_descriptor& region,
                            std::uint64_t offset, const operation_options& options) const {
  return pending<void>{
      {opcode::put, 0, {}, state_, options, std::move(source), 0, 0, region, offset}};
}

pending<void> endpoint::get(buffer<std::byte> target, const region_descriptor& region,
                            std::uint64_t offset, const operation_options& options) const {
  return pending<void>{{opcode::get,
                        0,
                        {},
                        state_,
                        options,
                        as_const_buffer(std::move(target)),
                        0,
                        0,
                        region,
                        offset}};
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

pending<void> endpoint::flush(const operation_options& options) const {
  return pending<void>{{opcode::flush, 0, {}, state_, options}};
}

template <atomic_word T>
pending<void> endpoint::atomic(atomic_op op, const region_descriptor& region, std::uint64_t offset,
                               std::type_identity_t<T> operand,
                               const operation_options& options) const {
  return pending<void>{describe_atomic<T>(state_, op, region, offset, operand, 0, options)};
}

template <atomic_word T>
pending<T> endpoint::fetch_atomic(atomic_op op, const region_descriptor& region,
                                  std::uint64_t offset, std::type_identity_t<T> operand,
                                  const operation_options& options) const {
  return pending<T>{describe_atomic<T>(state_, op, region, offset, operand, 0, options)};
}

template <atomic_word T>
pending<void> endpoint::compare_swap(const region_descriptor& region, std::uint64_t offset,
                                     std::type_identity_t<T> expected,
                                     std::type_identity_t<T> desired,
                                     const operation_options& options) const {
  return pending<void>{describe_atomic<T>(state_, detail::compare_swap_op, region, offset, desired,
                                          expected, options)};
}

template <atomic_word T>
pending<T> endpoint::fetch_compare_swap(const region_descriptor& region, std::uint64_t offset,
                                        std::type_identity_t<T> expected,
                                        std::type_identity_t<T> desired,
                                        const operation_options& options) const {
  return pending<T>{describe_atomic<T>(state_, detail::compare_swap_op, region, offset, desired,
                                       expected, options)};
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

pending<receipt> endpoint::receive(buffer<std::byte> target,
                                   const operation_options& options) const {
  return pending<receipt>{
      describe_receive(state_, nullptr, std::nullopt, std::move(target), options)};
}

pending<receipt> endpoint::receive_tagged(tag_pattern wanted, buffer<std::byte> target,
                                          const operation_options& options) const {
  return pending<receipt>{describe_receive(state_, nullptr, wanted, std::move(target), options)};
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

pending<receipt> domain::receive(buffer<std::byte> target, const operation_options& options) const {
  return pending<receipt>{
      describe_receive(nullptr, state_, std::nullopt, std::move(target), options)};
}

pending<receipt> domain::receive_tagged(tag_pattern wanted, buffer<std::byte> target,
                                        const operation_options& options) const {
  return pending<receipt>{describe_receive(nullptr, state_, wanted, std::move(target), options)};
}

std::optional<receipt> domain::probe(std::optional<tag_pattern> wanted) const {
  return state_->receives().probe(pattern_of(wanted), nullptr);
}

std::optional<claimed_message> domain::claim(std::optional<tag_pattern> wanted) const {
  return detail::message_claim::take(state_->receives().shared_from_this(), pattern_of(wanted),
                                     nullptr);
}

} // namespace weft
