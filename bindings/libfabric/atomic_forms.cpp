// The shorter forms of the atomic calls, and the questions about them.

#include "atomics.hpp"

namespace weft::libfabric {
namespace {

using ranges = std::span<const fi_ioc>;

fi_ioc range_of(const void* buffer, std::size_t count) noexcept {
  return {const_cast<void*>(buffer), count};
}

/// The forms that have one remote range, which is as long as the operands, or for a read the
/// results.
ssize_t apply_at(fid_ep* self, atomic_family family, ranges operands, ranges compared,
                 ranges results, fi_addr_t peer, std::uint64_t address, std::uint64_t key,
                 fi_datatype type, fi_op op, void* context, call_flags flags) {
  auto remote = fi_rma_ioc{address, 0, key};
  for (const auto& each : op == FI_ATOMIC_READ ? results : operands) {
    remote.count += each.count;
  }
  return apply_atomics(
      self, family,
      {operands.data(), nullptr, operands.size(), peer, &remote, 1, type, op, context, 0}, compared,
      results, flags);
}

/// `rest` is always the peer, the address, the key, the type, the op and the context.
constexpr auto apply_iovs = [](fid_ep* self, const fi_ioc* operands, void** /*descriptors*/,
                               std::size_t count, auto... rest) {
  return apply_at(self, atomic_family::plain, {operands, count}, {}, {}, rest...,
                  call_flags::defaults(self));
};

constexpr auto apply_buffer = [](fid_ep* self, const void* buffer, std::size_t count,
                                 void* /*descriptor*/, auto... rest) {
  const auto operands = range_of(buffer, count);
  return apply_iovs(self, &operands, nullptr, 1, rest...);
};

constexpr auto inject_buffer = [](fid_ep* self, const void* buffer, std::size_t count,
                                  auto... rest) {
  return apply_at(self, atomic_family::plain, std::array{range_of(buffer, count)}, {}, {}, rest...,
                  self->fid.context, call_flags::inject());
};

constexpr auto fetch_iovs = [](fid_ep* self, const fi_ioc* operands, void** /*descriptors*/,
                               std::size_t count, const fi_ioc* results, void** /*descriptors*/,
                               std::size_t result_count, auto... rest) {
  return apply_at(self, atomic_family::fetching, {operands, count}, {}, {results, result_count},
                  rest..., call_flags::defaults(self));
};

constexpr auto fetch_buffer = [](fid_ep* self, const void* buffer, std::size_t count,
                                 void* /*descriptor*/, void* result, void* /*descriptor*/,
                                 auto... rest) {
  const auto operands = range_of(buffer, count);
  const auto results = range_of(result, count);
  return fetch_iovs(self, &operands, nullptr, 1, &results, nullptr, 1, rest...);
};

constexpr auto compare_iovs = [](fid_ep* self, const fi_ioc* operands, void** /*descriptors*/,
                                 std::size_t count, const fi_ioc* compared, void** /*descriptors*/,
                                 std::size_t compared_count, const fi_ioc* results,
                                 void** /*descriptors*/, std::size_t result_count, auto... rest) {
  return apply_at(self, atomic_family::comparing, {operands, count}, {compared, compared_count},
                  {results, result_count}, rest..., call_flags::defaults(self));
};

constexpr auto compare_buffer = [](fid_ep* self, const void* buffer, std::size_t count,
                                   void* /*descriptor*/, const void* expected, void* /*descriptor*/,
                                   void* result, void* /*descriptor*/, auto... rest) {
  const auto operands = range_of(buffer, count);
  const auto compared = range_of(expected, count);
  const auto results = range_of(result, count);
  return compare_iovs(self, &operands, nullptr, 1, &compared, nullptr, 1, &results, nullptr, 1,
                      rest...);
};

ssize_t apply_message(fid_ep* self, const fi_msg_atomic* message, std::uint64_t flags) {
  return apply_atomics(self, atomic_family::plain, *message, {}, {}, {flags});
}

ssize_t fetch_message(fid_ep* self, const fi_msg_atomic* message, const fi_ioc* results,
                      void** /*descriptors*/, std::size_t result_count, std::uint64_t flags) {
  return apply_atomics(self, atomic_family::fetching, *message, {}, {results, result_count},
                       {flags});
}

ssize_t compare_message(fid_ep* self, const fi_msg_atomic* message, const fi_ioc* compared,
                        void** /*descriptors*/, std::size_t compared_count, const fi_ioc* results,
                        void** /*descriptors*/, std::size_t result_count, std::uint64_t flags) {
  return apply_atomics(self, atomic_family::comparing, *message, {compared, compared_count},
                       {results, result_count}, {flags});
}

template <atomic_family Family>
int check_valid(fid_ep* /*self*/, fi_datatype type, fi_op op, std::size_t* count) {
  if (atomic_word_bytes(Family, type, op) == 0) {
    return -FI_EOPNOTSUPP;
  }
  *count = max_atomic_words;
  return 0;
}

} // namespace

int query_atomic(fid_domain* /*domain*/, fi_datatype type, fi_op op, fi_atomic_attr* attr,
                 std::uint64_t flags) {
  if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) {
    return (flags & FI_TAGGED) != 0 ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
  }
  const auto family = flags == FI_COMPARE_ATOMIC ? atomic_family::comparing
                      : flags == FI_FETCH_ATOMIC ? atomic_family::fetching
                                                 : atomic_family::plain;
  const auto size = atomic_word_bytes(family, type, op);
  if (size == 0) {
    return -FI_EOPNOTSUPP;
  }
  *attr = {max_atomic_words, size};
  return 0;
}

fi_ops_atomic* atomic_ops() noexcept {
  static auto ops =
      fi_ops_atomic{.size = sizeof(fi_ops_atomic),
                    .write = entry_point<apply_buffer>,
                    .writev = entry_point<apply_iovs>,
                    .writemsg = entry_point<apply_message>,
                    .inject = entry_point<inject_buffer>,
                    .readwrite = entry_point<fetch_buffer>,
                    .readwritev = entry_point<fetch_iovs>,
                    .readwritemsg = entry_point<fetch_message>,
                    .compwrite = entry_point<compare_buffer>,
                    .compwritev = entry_point<compare_iovs>,
                    .compwritemsg = entry_point<compare_message>,
                    .writevalid = entry_point<check_valid<atomic_family::plain>>,
                    .readwritevalid = entry_point<check_valid<atomic_family::fetching>>,
                    .compwritevalid = entry_point<check_valid<atomic_family::comparing>>};
  return &ops;
}

} // namespace weft::libfabric
