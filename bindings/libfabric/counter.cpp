#include "counter.hpp"

namespace weft::libfabric {

template <std::uint64_t counter::values::*Value>
std::uint64_t counter::read() {
  progress();
  note_empty_read();
  const auto lock = std::scoped_lock{mutex};
  errors_told_ = Value == &values::errors ? now_.errors : errors_told_;
  return now_.*Value;
}

template <std::uint64_t counter::values::*Value>
int counter::set(std::uint64_t value) {
  const auto lock = std::scoped_lock{mutex};
  now_.*Value = value;
  wake_waiters();
  return 0;
}

int counter::open(fid_domain* parent, fi_cntr_attr* attr, fid_cntr** opened, void* context) {
  if (attr == nullptr || attr->flags != 0) {
    return -FI_EINVAL;
  }
  if (attr->events != FI_CNTR_EVENTS_COMP || !supports(attr->wait_obj)) {
    return -FI_ENOSYS;
  }
  *opened = &(new counter{owner_of<domain>(parent), attr->wait_obj, context})->facade_.seen;
  return 0;
}

counter::counter(domain& parent, fi_wait_obj kind, void* context)
    : waitable{kind}, facade_{*this, FI_CLASS_CNTR, context}, domain_{parent} {
  static auto ops = fi_ops_cntr{
      .size = sizeof(fi_ops_cntr),
      .read = [](fid_cntr* self) { return owner_of<counter>(self).read<&values::successes>(); },
      .readerr = [](fid_cntr* self) { return owner_of<counter>(self).read<&values::errors>(); },
      .add = method<counter, &counter::add<&values::successes>>,
      .set = method<counter, &counter::set<&values::successes>>,
      .wait = method<counter, &counter::wait_for>,
      .adderr = method<counter, &counter::add<&values::errors>>,
      .seterr = method<counter, &counter::set<&values::errors>>};
  facade_.seen.ops = &ops;
}

/// An error that came just before the call ends the wait too, which would otherwise never end.
int counter::wait_for(std::uint64_t threshold, int timeout_ms) {
  auto lock = std::unique_lock{mutex};
  const auto errors_before = std::min(errors_told_, now_.errors);
  lock.unlock();
  auto is_reached = false;
  const int waited = wait(timeout_ms, [&] {
    is_reached = now_.successes >= threshold;
    errors_told_ = is_reached ? errors_told_ : now_.errors;
    return is_reached || now_.errors != errors_before;
  });
  return waited == 0 && !is_reached ? -FI_EAVAIL : waited;
}

} // namespace weft::libfabric
