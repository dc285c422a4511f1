#include "memreg/key_space.hpp"

#include <utility>

#include <fmt/core.h>

#include "base/failure.hpp"

namespace weft::detail {

held_key key_space::hold(std::uint64_t key) {
  return {&*taken_.insert(key).first, [space = shared_from_this(), key](const std::uint64_t*) {
            const auto lock = std::scoped_lock{space->mutex_};
            space->taken_.erase(key);
          }};
}

result<held_key> key_space::take_for_region(std::optional<std::uint64_t> wanted) {
  if (wanted.has_value() != (mode_ == key_mode::scalable)) {
    return fail(errc::invalid_argument,
                wanted ? "in key_mode::basic weft picks the keys; leave region_options::key empty"
                       : "in key_mode::scalable the application picks; set region_options::key");
  }
  const auto lock = std::scoped_lock{mutex_};
  if (!wanted) {
    return hold(++last_picked_);
  }
  if (*wanted >= user_keys_) {
    return fail(errc::key_out_of_range,
                fmt::format("key {} is not below {}; pick a lower one, or raise "
                            "domain_options::user_keys",
                            *wanted, user_keys_));
  }
  if (taken_.contains(*wanted)) {
    return fail(errc::key_in_use, fmt::format("key {} belongs to an open region", *wanted));
  }
  return hold(*wanted);
}

result<held_key> key_space::take_reserved() {
  const auto lock = std::scoped_lock{mutex_};
  if (mode_ == key_mode::basic) {
    return hold(++last_picked_);
  }
  auto key = user_keys_;
  for (auto next = taken_.lower_bound(key); next != taken_.end() && *next == key; ++next) {
    ++key;
  }
  if (key - user_keys_ == reserved_keys_) {
    return fail(errc::out_of_keys, fmt::format("all {} reserved keys are taken; release a NIC, or "
                                               "raise domain_options::reserved_keys",
                                               reserved_keys_));
  }
  return hold(key);
}

bool key_space::is_scarce() {
  const auto lock = std::scoped_lock{mutex_};
  return mode_ == key_mode::scalable &&
         std::cmp_greater_equal(2 * std::distance(taken_.lower_bound(user_keys_), taken_.end()),
                                reserved_keys_);
}

} // namespace weft::detail
