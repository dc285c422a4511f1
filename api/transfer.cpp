#include <weft/transfer.hpp>

#include "api/range_errors.hpp"
#include "memreg/memory_traits.hpp"
#include "runtime/operations/buffer_parts.hpp"
#include "transport/protocol/transfer_plan.hpp"

namespace weft {
namespace {

using detail::operation_kind;
using detail::remote_range;
using detail::transfer_plan;

/// Checks a transfer's ranges one at a time, and merges them into a plan.
class plan_builder {
public:
  explicit plan_builder(operation_kind kind) : memory_{kind == operation_kind::get} {
    plan_->kind = kind;
  }

  [[nodiscard]] result<> add(const put_part& part) {
    const auto size = part.local.size();
    return check_rights(part.region)
        .and_then([&] { return detail::check_bounds(part.offset, size, part.region.length); })
        .and_then([&] { return memory_.check(part.local); })
        .and_then([&] { return detail::check_list_bytes(plan_->local.size(), size); })
        .map([&] {
          plan_->local.join(detail::writable(part.local));
          join(remote_range::of(part.region, part.offset, size));
        });
  }

  [[nodiscard]] std::shared_ptr<const transfer_plan> finish() noexcept { return std::move(plan_); }

private:
  [[nodiscard]] result<> check_rights(const region_descriptor& region) const {
    const bool reads = plan_->kind == operation_kind::get;
    if (includes(region.access, reads ? rights::remote_read : rights::remote_write)) {
      return {};
    }
    return detail::fail(errc::access_denied, reads ? "the region lacks rights::remote_read"
                                                   : "the region lacks rights::remote_write");
  }

  void join(const remote_range& next) {
    auto* last = plan_->remote.empty() ? nullptr : &plan_->remote.back();
    if (last != nullptr && last->incarnation == next.incarnation && last->key == next.key &&
        last->generation == next.generation && last->address + last->length == next.address) {
      last->length += next.length;
    } else if (next.length != 0) {
      plan_->remote.push_back(next);
    }
  }

  detail::span_checker memory_;
  std::shared_ptr<transfer_plan> plan_ = std::make_shared<transfer_plan>();
};

/// `part_at(index)` gives a result<put_part>, whichever way the bytes go.
template <class PartAt>
result<std::shared_ptr<const transfer_plan>> make_plan(operation_kind kind, std::size_t count,
                                                       const PartAt& part_at) {
  return detail::build_list([&]() -> result<std::shared_ptr<const transfer_plan>> {
    if (const auto allowed = detail::check_list_length("range", count); !allowed) {
      return detail::failure{allowed.error()};
    }
    auto builder = plan_builder{kind};
    for (std::size_t index = 0; index < count; ++index) {
      const auto added =
          part_at(index).and_then([&](const put_part& part) { return builder.add(part); });
      if (!added) {
        return detail::at_index("range", index, added.error());
      }
    }
    return builder.finish();
  });
}

template <class Byte>
auto plan_list(operation_kind kind, std::span<const transfer_part<Byte>> parts) {
  return make_plan(kind, parts.size(), [parts](std::size_t index) -> result<put_part> {
    return put_part{parts[index].local, parts[index].region, parts[index].offset};
  });
}

template <class Byte>
auto plan_strided(operation_kind kind, const strided_part<Byte>& parts) {
  return make_plan(kind, parts.count, [&parts](std::size_t index) -> result<put_part> {
    std::size_t local = 0;
    std::uint64_t remote = 0;
    if (__builtin_mul_overflow(index, parts.local_stride, &local) ||
        __builtin_mul_overflow(index, parts.remote_stride, &remote) ||
        __builtin_add_overflow(remote, parts.offset, &remote)) {
      return detail::fail(errc::length_overflow, "its offset wraps around");
    }
    if (local > parts.local.size() || parts.length > parts.local.size() - local) {
      return detail::fail(errc::out_of_bounds,
                          fmt::format("{} bytes from offset {} do not fit local memory of {}",
                                      parts.length, local, parts.local.size()));
    }
    return put_part{parts.local.subspan(local, parts.length), parts.region, remote};
  });
}

} // namespace

transfer::transfer(std::shared_ptr<const transfer_plan> plan) noexcept : plan_{std::move(plan)} {}

result<transfer> transfer::put(std::span<const put_part> parts) {
  return plan_list(operation_kind::put, parts).map([](auto plan) {
    return transfer{std::move(plan)};
  });
}

result<transfer> transfer::get(std::span<const get_part> parts) {
  return plan_list(operation_kind::get, parts).map([](auto plan) {
    return transfer{std::move(plan)};
  });
}

result<transfer> transfer::put_strided(const strided_part<const std::byte>& parts) {
  return plan_strided(operation_kind::put, parts).map([](auto plan) {
    return transfer{std::move(plan)};
  });
}

result<transfer> transfer::get_strided(const strided_part<std::byte>& parts) {
  return plan_strided(operation_kind::get, parts).map([](auto plan) {
    return transfer{std::move(plan)};
  });
}

std::size_t transfer::size_bytes() const noexcept {
  return plan_ ? plan_->local.size() : 0;
}

std::size_t transfer::remote_ranges() const noexcept {
  return plan_ ? plan_->remote.size() : 0;
}

} // namespace weft
