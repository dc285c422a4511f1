#include "receive_line.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace weft::libfabric {

void receive_line::add(request wanted) {
  const auto lock = std::scoped_lock{mutex_};
  line_.push_back({std::move(wanted)});
  post_what_may();
}

void receive_line::fail(const entry& ended, const error& why) {
  auto failed = ended.told->entry_for(ended.context);
  failed.seen.flags |= ended.min_free_bytes ? FI_MULTI_RECV : 0;
  ended.told->fail(failed, why);
}

/// True if it stays in the line.
bool receive_line::post(place waiting) {
  const auto options = operation_options{
      .context = reinterpret_cast<std::uintptr_t>(waiting->context), .allow_truncation = true};
  const auto receive = waiting->source ? waiting->source.receive(waiting->target, options)
                                       : node_->receive(waiting->target, options);
  const auto started =
      waiting->min_free_bytes
          ? receive.then([this, waiting](const auto& got) { handle_message(waiting, got); })
          : receive.then(waiting->told->on_received(waiting->context));
  if (!started) {
    fail(*waiting, started.error());
  }
  return waiting->is_posted = started && waiting->min_free_bytes;
}

void receive_line::post_what_may() {
  auto taken = std::vector<weft::endpoint>{}; // The sources of those that stay in front.
  for (auto each = line_.begin(); each != line_.end();) {
    const bool is_free =
        each->source ? std::ranges::count(taken, each->source) == 0 : taken.empty();
    if (is_free && !each->is_posted && !post(each)) {
      each = line_.erase(each);
    } else if (!each->source) {
      break;
    } else {
      if (is_free) {
        taken.push_back(each->source);
      }
      ++each;
    }
  }
  is_empty_.store(line_.empty(), std::memory_order_release);
}

void receive_line::handle_message(place buffer, const result<receipt>& got) {
  const auto lock = std::scoped_lock{mutex_};
  auto is_released = true;
  if (got) {
    auto& rest = buffer->target.bytes;
    auto made = buffer->told->entry_for(buffer->context, *got);
    made.seen.buf = rest.data();
    rest = rest.subspan(made.seen.len);
    is_released = got->overflow != 0 || rest.empty() || rest.size() < *buffer->min_free_bytes;
    made.seen.flags |= is_released ? FI_MULTI_RECV : 0;
    auto told = *buffer->told;
    told.writes_entry = told.writes_entry || (is_released && told.queue != nullptr);
    told.report_receive(made, *got);
  }
  if (!got || (!is_released && buffer->is_cancelled)) {
    fail(*buffer, got ? error{errc::cancelled} : got.error());
    is_released = true;
  }
  buffer->is_posted = false;
  if (is_released) {
    line_.erase(buffer);
  }
  post_what_may();
}

bool receive_line::cancel(void* context) {
  const auto lock = std::scoped_lock{mutex_};
  const auto found = std::ranges::find(line_, context, &entry::context);
  if (found == line_.end()) {
    return false;
  }
  if (found->is_posted) {
    found->is_cancelled = true; // In case a message has matched it already.
    node_->cancel_receive(reinterpret_cast<std::uintptr_t>(context));
  } else {
    fail(*found, error{errc::cancelled});
    line_.erase(found);
    post_what_may();
  }
  return true;
}

} // namespace weft::libfabric
