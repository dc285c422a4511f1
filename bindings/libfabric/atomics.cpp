#include "atomics.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "operation_group.hpp"

namespace weft::libfabric {
namespace {

/// A read adds 0, and a write is a swap.
std::optional<atomic_op> weft_op(fi_op op) noexcept {
  switch (op) {
    case FI_MIN: return atomic_op::min;
    case FI_MAX: return atomic_op::max;
    case FI_SUM:
    case FI_ATOMIC_READ: return atomic_op::add;
    case FI_BOR: return atomic_op::bit_or;
    case FI_BAND: return atomic_op::bit_and;
    case FI_BXOR: return atomic_op::bit_xor;
    case FI_ATOMIC_WRITE: return atomic_op::swap;
    default: return std::nullopt;
  }
}

/// More than the limit if there are too many ranges or words.
template <class Range>
std::size_t count_words(std::span<const Range> ranges) noexcept {
  if (ranges.size() > max_iovs) {
    return max_atomic_words + 1;
  }
  std::size_t total = 0;
  for (const auto& each : ranges) {
    total += std::min(each.count, max_atomic_words + 1);
  }
  return total;
}

/// Walks the words of a list of ranges, which has enough of them.
template <class Range>
class word_cursor {
public:
  explicit word_cursor(std::span<const Range> ranges) noexcept : range_{ranges.data()} {}

  /// The next word's range, and its offset there.
  [[nodiscard]] std::pair<const Range*, std::size_t> next(std::size_t word_bytes) noexcept {
    for (; index_ == range_->count; index_ = 0) {
      ++range_;
    }
    return {range_, word_bytes * index_++};
  }

private:
  const Range* range_;
  std::size_t index_ = 0;
};

template <class T>
std::byte* next_place(word_cursor<fi_ioc>& words) noexcept {
  const auto [range, offset] = words.next(sizeof(T));
  return static_cast<std::byte*>(range->addr) + offset;
}

template <class T>
T next_value(word_cursor<fi_ioc>& words) noexcept {
  auto value = T{};
  std::memcpy(&value, next_place<T>(words), sizeof value);
  return value;
}

struct atomic_vector {
  template <class T>
  [[nodiscard]] result<> add_next_to(operation_group& group) {
    const auto [range, offset] = targets.next(sizeof(T));
    const auto region = region_descriptor::of_alias(range->key);
    const auto address = range->addr + offset;
    const auto operand = op == FI_ATOMIC_READ ? T{} : next_value<T>(operands);
    if (family == atomic_family::plain) {
      return group.add(peer->atomic<T>(*weft_op(op), region, address, operand, options));
    }
    return group.add(family == atomic_family::fetching
                         ? peer->fetch_atomic<T>(*weft_op(op), region, address, operand, options)
                         : peer->fetch_compare_swap<T>(region, address, next_value<T>(compared),
                                                       operand, options),
                     next_place<T>(results));
  }

  [[nodiscard]] result<> add_next_to(operation_group& group, fi_datatype type) {
    switch (type) {
      case FI_INT32: return add_next_to<std::int32_t>(group);
      case FI_UINT32: return add_next_to<std::uint32_t>(group);
      case FI_INT64: return add_next_to<std::int64_t>(group);
      default: return add_next_to<std::uint64_t>(group);
    }
  }

  const weft::endpoint* peer;
  atomic_family family;
  fi_op op;
  operation_options options;
  word_cursor<fi_rma_ioc> targets;
  word_cursor<fi_ioc> operands;
  word_cursor<fi_ioc> compared;
  word_cursor<fi_ioc> results;
};

} // namespace

std::size_t atomic_word_bytes(atomic_family family, fi_datatype type, fi_op op) noexcept {
  const bool is_known =
      family == atomic_family::comparing
          ? op == FI_CSWAP
          : weft_op(op) && (op != FI_ATOMIC_READ || family != atomic_family::plain);
  return !is_known                               ? 0
         : type == FI_INT32 || type == FI_UINT32 ? 4
         : type == FI_INT64 || type == FI_UINT64 ? 8
                                                 : 0;
}

ssize_t apply_atomics(fid_ep* self, atomic_family family, const fi_msg_atomic& message,
                      std::span<const fi_ioc> compared, std::span<const fi_ioc> results,
                      call_flags flags) {
  const auto word_bytes = atomic_word_bytes(family, message.datatype, message.op);
  if (word_bytes == 0) {
    return -FI_EOPNOTSUPP;
  }
  const auto targets = std::span{message.rma_iov, message.rma_iov_count};
  const auto operands = std::span{message.msg_iov, message.iov_count};
  const auto count = count_words(targets);
  const bool fetches = family != atomic_family::plain;
  if (count > max_atomic_words) {
    return -FI_EMSGSIZE;
  }
  if (count == 0 || (message.op != FI_ATOMIC_READ && count_words(operands) != count) ||
      (fetches && count_words(results) < count) ||
      (family == atomic_family::comparing && count_words(compared) < count)) {
    return -FI_EINVAL;
  }
  const auto is_null = [](const fi_ioc& each) { return each.addr == nullptr && each.count != 0; };
  if ((message.op != FI_ATOMIC_READ && std::ranges::any_of(operands, is_null)) ||
      std::ranges::any_of(compared, is_null) || std::ranges::any_of(results, is_null)) {
    return -FI_EFAULT;
  }
  const auto sending = transmission::begin(
      self, fetches ? operation_kind::atomic_read : operation_kind::atomic_write, FI_ATOMIC,
      message.addr, flags, count * word_bytes);
  if (sending.refusal != 0) {
    return sending.refusal;
  }
  auto words = atomic_vector{&sending.session->out,
                             family,
                             message.op,
                             {.fence = owner_of<endpoint>(self).fences_access()},
                             word_cursor{targets},
                             word_cursor{operands},
                             word_cursor{compared},
                             word_cursor{results}};
  auto group = operation_group{*sending.told, message.context};
  auto started = result<>{};
  for (std::size_t index = 0; index < count && started; ++index) {
    started = words.add_next_to(group, message.datatype);
  }
  if (started && flags.has(FI_REMOTE_CQ_DATA)) {
    started = group.add_remote_data(sending.session->out, {message.data, count * word_bytes, 1});
  }
  return sending.conclude(started);
}

} // namespace weft::libfabric
