#include "completion_queue.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "attributes.hpp"
#include "newer_abi.hpp"

namespace weft::libfabric {
namespace {

template <class Entry>
void store_as(void* entries, std::size_t index, const fi_cq_tagged_entry& whole) noexcept {
  std::memcpy(static_cast<Entry*>(entries) + index, &whole, sizeof(Entry));
}

void store(fi_cq_format format, void* entries, std::size_t index,
           const fi_cq_tagged_entry& whole) noexcept {
  switch (format) {
    case FI_CQ_FORMAT_TAGGED: return store_as<fi_cq_tagged_entry>(entries, index, whole);
    case FI_CQ_FORMAT_DATA: return store_as<fi_cq_data_entry>(entries, index, whole);
    case FI_CQ_FORMAT_MSG: return store_as<fi_cq_msg_entry>(entries, index, whole);
    default: return store_as<fi_cq_entry>(entries, index, whole);
  }
}

} // namespace

int completion_queue::open(fid_domain* parent, fi_cq_attr* attr, fid_cq** opened, void* context) {
  if (attr == nullptr || attr->format > FI_CQ_FORMAT_TAGGED ||
      attr->wait_cond > FI_CQ_COND_THRESHOLD || (attr->flags & ~FI_AFFINITY) != 0) {
    return -FI_EINVAL;
  }
  if (!supports(attr->wait_obj)) {
    return -FI_ENOSYS;
  }
  attr->format = attr->format != FI_CQ_FORMAT_UNSPEC ? attr->format : FI_CQ_FORMAT_CONTEXT;
  *opened = &(new completion_queue{owner_of<domain>(parent), *attr, context})->facade_.seen;
  return 0;
}

completion_queue::completion_queue(domain& parent, const fi_cq_attr& attr, void* context)
    : waitable{attr.wait_obj},
      facade_{*this, FI_CLASS_CQ, context},
      domain_{parent},
      format_{attr.format},
      limit_{std::max(attr.size, max_queue_depth)},
      successes_(64) {
  using self = completion_queue;
  static auto ops = fi_ops_cq{
      .size = sizeof(fi_ops_cq),
      .read = method<self, &self::read>,
      .readfrom = method<self, &self::read_from>,
      .readerr = method<self, &self::read_error>,
      .sread = method<self, &self::wait_and_read>,
      .sreadfrom = method<self, &self::wait_and_read_from>,
      .signal = method<self, &self::signal>,
      .strerror = [](fid_cq* /*queue*/, int code, const void* text, char* buffer,
                     std::size_t size) { return describe_failure(code, text, buffer, size); }};
  facade_.seen.ops = &ops;
}

void completion_queue::note_change() {
  unread_.store(successes_.size() + failures_.size(), std::memory_order_relaxed);
  if (!paused_.empty() && !is_full()) [[unlikely]] {
    for (const auto& peer : std::exchange(paused_, {})) {
      peer.resume_delivery();
    }
  }
}

void completion_queue::add(const queue_entry& entry) {
  const auto lock = std::scoped_lock{mutex};
  if (successes_.full()) [[unlikely]] {
    successes_.set_capacity(2 * successes_.capacity());
  }
  successes_.push_back(entry);
  note_change();
  wake_waiters();
}

void completion_queue::add_failure(failed_entry entry) {
  const auto lock = std::scoped_lock{mutex};
  failures_.push_back({std::move(entry), successes_read_ + successes_.size()});
  note_change();
  wake_waiters();
}

void completion_queue::push_back_on(const weft::endpoint& peer) {
  if (const auto lock = std::scoped_lock{mutex}; is_full()) {
    paused_.push_back(peer);
    peer.pause_delivery();
  }
}

ssize_t completion_queue::take(void* entries, std::size_t count, fi_addr_t* sources) {
  const auto ready =
      failures_.empty() ? successes_.size() : failures_.front().successes_before - successes_read_;
  if (ready == 0) {
    if (failures_.empty()) {
      return -FI_EAGAIN;
    }
    auto& failed = failures_.front().entry;
    return std::exchange(failed.fails_a_read, false) ? -failed.code : -FI_EAVAIL;
  }
  count = std::min(count, ready);
  for (std::size_t index = 0; index < count; ++index, successes_.pop_front()) {
    store(format_, entries, index, successes_.front().seen);
    if (sources != nullptr) {
      sources[index] = successes_.front().source;
    }
  }
  successes_read_ += count;
  note_change();
  return static_cast<ssize_t>(count);
}

ssize_t completion_queue::read_from(void* entries, std::size_t count, fi_addr_t* sources) {
  // Programs read until a read finds nothing, and only then act on what they have got. So a read
  // that follows one that had entries takes no turn.
  if (has_just_delivered_.load(std::memory_order_relaxed)) {
    has_just_delivered_.store(false, std::memory_order_relaxed);
  } else {
    progress();
  }
  if (unread_.load(std::memory_order_relaxed) == 0) {
    note_empty_read();
    return -FI_EAGAIN;
  }
  const auto lock = std::scoped_lock{mutex};
  const auto taken = take(entries, count, sources);
  has_just_delivered_.store(taken > 0, std::memory_order_relaxed);
  return taken;
}

ssize_t completion_queue::read_error(fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
  const auto lock = std::scoped_lock{mutex};
  if (failures_.empty()) {
    return -FI_EAGAIN;
  }
  auto failed = std::move(failures_.front().entry);
  failures_.pop_front();
  note_change();
  std::memcpy(entry, &failed.seen, sizeof failed.seen);
  entry->olen = failed.overflow;
  entry->err = entry->prov_errno = failed.code;
  const auto version = domain_->api_version();
  const bool has_size = version >= FI_VERSION(1, 5);
  // A program that uses its entry again still has the buffer there that the last call lent it.
  const bool lends = !has_size || entry->err_data_size == 0 || entry->err_data == nullptr ||
                     entry->err_data == error_text_.data();
  const auto room = lends ? error_text_.size() : entry->err_data_size;
  entry->err_data = lends ? error_text_.data() : entry->err_data;
  std::snprintf(static_cast<char*>(entry->err_data), room, "%s", failed.text.c_str());
  if (has_size) {
    entry->err_data_size = std::min(room, failed.text.size() + 1);
  }
  if (version >= cq_err_entry_tail::since) {
    cq_err_entry_tail::of(*entry).src_addr = failed.source;
  }
  return 1;
}

bool completion_queue::has_news() {
  return std::exchange(is_signalled_, false) || unread_.load(std::memory_order_relaxed) != 0;
}

ssize_t completion_queue::wait_and_read(void* entries, std::size_t count, const void* condition,
                                        int timeout_ms) {
  return wait_and_read_from(entries, count, nullptr, condition, timeout_ms);
}

/// fi_cq(3) lets a provider return before a threshold is met.
ssize_t completion_queue::wait_and_read_from(void* entries, std::size_t count, fi_addr_t* sources,
                                             const void* /*condition*/, int timeout_ms) {
  ssize_t taken = -FI_EAGAIN;
  const int waited = wait(timeout_ms, [&] {
    taken = take(entries, count, sources);
    return taken != -FI_EAGAIN || std::exchange(is_signalled_, false);
  });
  return waited == -FI_EINVAL ? waited : taken;
}

int completion_queue::signal() {
  const auto lock = std::scoped_lock{mutex};
  is_signalled_ = true;
  wake_waiters();
  return 0;
}

} // namespace weft::libfabric
