#include "reporter.hpp"

#include <utility>

#include <fmt/core.h>

namespace weft::libfabric {

void reporter::fail(failed_entry entry) const {
  if (queue != nullptr && !is_muted()) {
    queue->add_failure(std::move(entry));
  }
  if (tally != nullptr && !is_muted()) {
    tally->count(false);
  }
}

void reporter::fail(const queue_entry& entry, const error& why) const {
  fail({entry, fabric_errno(why), 0, why.message()});
}

void reporter::fail_truncated(const queue_entry& entry, const receipt& got) const {
  fail({entry, FI_ETRUNC, got.overflow,
        fmt::format("a message of {} bytes does not fit its receive", got.size)});
}

} // namespace weft::libfabric
