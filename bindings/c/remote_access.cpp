#include <vector>

#include <fmt/core.h>

#include "descriptors.hpp"
#include "targets.hpp"

namespace weft::detail::c {
namespace {

/// Starts the atomic that `describe` gives for a value of the C++ type that `type` names.
template <class Describe>
weft_status run_atomic(std::uint32_t type, const weft_option* options, const weft_target& done,
                       const Describe& describe) {
  return guarded([&] {
    const auto target = completion_target{done};
    const auto how = read_operation_options(options);
    switch (type) {
      case WEFT_UINT32: return target.start(describe(std::uint32_t{}, how.options), how);
      case WEFT_UINT64: return target.start(describe(std::uint64_t{}, how.options), how);
      case WEFT_INT32: return target.start(describe(std::int32_t{}, how.options), how);
      case WEFT_INT64: return target.start(describe(std::int64_t{}, how.options), how);
      default: reject("type", "must be WEFT_UINT32, WEFT_UINT64, WEFT_INT32 or WEFT_INT64");
    }
  });
}

template <class Part>
std::vector<Part> parts_of(std::span<const weft_part> given) {
  auto parts = std::vector<Part>{};
  parts.reserve(given.size());
  for (const auto& each : given) {
    if (each.region == nullptr || (each.local == nullptr && each.size != 0)) {
      reject(fmt::format("range {}", parts.size()), "has a pointer that is NULL");
    }
    parts.push_back({buffer_of(each.local, each.size), unpacked(each.region), each.offset});
  }
  return parts;
}

} // namespace
} // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_put(weft_endpoint* endpoint, const void* bytes, size_t size,
                     const weft_descriptor* region, uint64_t offset, const weft_option* options,
                     weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    return open(endpoint).peer.put(target.source(bytes, size), unpacked(region), offset, how);
  });
}

weft_status weft_get(weft_endpoint* endpoint, void* buffer, size_t size,
                     const weft_descriptor* region, uint64_t offset, const weft_option* options,
                     weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.get(buffer_of(buffer, size), unpacked(region), offset, how);
  });
}

weft_status weft_atomic(weft_endpoint* endpoint, uint32_t op, uint32_t type,
                        const weft_descriptor* region, uint64_t offset, uint64_t operand,
                        const weft_option* options, weft_target done) {
  return run_atomic(type, options, done, [&]<class Word>(Word /*type*/, const auto& how) {
    if (op > WEFT_ATOMIC_SWAP) {
      reject("op", "is not a WEFT_ATOMIC_ value");
    }
    return open(endpoint).peer.fetch_atomic<Word>(static_cast<weft::atomic_op>(op),
                                                  unpacked(region), offset,
                                                  static_cast<Word>(operand), how);
  });
}

weft_status weft_compare_swap(weft_endpoint* endpoint, uint32_t type, const weft_descriptor* region,
                              uint64_t offset, uint64_t expected, uint64_t desired,
                              const weft_option* options, weft_target done) {
  return run_atomic(type, options, done, [&]<class Word>(Word /*type*/, const auto& how) {
    return open(endpoint).peer.fetch_compare_swap<Word>(
        unpacked(region), offset, static_cast<Word>(expected), static_cast<Word>(desired), how);
  });
}

weft_status weft_transfer_new(uint32_t direction, const weft_part* parts, size_t count,
                              weft_transfer** transfer) {
  return create(transfer, [&] {
    const auto given = list_of(parts, count, "parts");
    switch (direction) {
      case WEFT_TRANSFER_PUT: return weft::transfer::put(parts_of<weft::put_part>(given)).value();
      case WEFT_TRANSFER_GET: return weft::transfer::get(parts_of<weft::get_part>(given)).value();
      default: reject("direction", "must be WEFT_TRANSFER_PUT or WEFT_TRANSFER_GET");
    }
  });
}

weft_status weft_transfer_free(weft_transfer* transfer) {
  return destroy(transfer);
}

weft_status weft_transfer_run(weft_endpoint* endpoint, const weft_transfer* transfer,
                              const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.run(open(transfer).prepared, how);
  });
}

weft_status weft_transfer_run_and_notify(weft_endpoint* endpoint, const weft_transfer* transfer,
                                         uint16_t id, const void* bytes, size_t size,
                                         const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.run_and_notify(open(transfer).prepared, weft::message_id{id},
                                              source_of(bytes, size), how);
  });
}
