#include "queues.hpp"

using namespace weft::detail::c;

weft_status weft_queue_new(weft_runtime* runtime, size_t capacity, weft_queue** queue) {
  return create(queue, [&] {
    if (capacity == 0 || capacity > std::size_t{1} << 24U) {
      reject("capacity", "must be from 1 to 2^24");
    }
    return std::make_shared<queue_state>(
        weft::detail::foreign::sleeper::open(open(runtime).node).value(), capacity);
  });
}

weft_status weft_queue_free(weft_queue* queue) {
  if (is_handle(queue)) {
    auto& entries = queue->state->entries;
    entries.close();
    while (entries.take()) {
      // An entry has an endpoint, whose handlers have this queue.
    }
  }
  return destroy(queue);
}

weft_status weft_queue_read(weft_queue* queue, weft_entry** entries, size_t capacity,
                            size_t* count) {
  return guarded([&] {
    required(count, "count") = 0;
    auto& waiting = open(queue).state->entries;
    for (auto*& place : array_of(entries, capacity, "entries")) {
      auto next = waiting.take();
      if (!next) {
        return;
      }
      (*next)->in_queue.reset();
      (*next)->is_the_hosts = true;
      place = next->release();
      ++*count;
    }
  });
}

weft_status weft_queue_wait(weft_queue* queue, uint64_t timeout_ns) {
  return guarded([&] { return open(queue).state->entries.wait(duration_of(timeout_ns)); });
}

weft_status weft_queue_wake(weft_queue* queue) {
  return guarded([&] { open(queue).state->entries.wake(); });
}

weft_status weft_queue_descriptor(weft_queue* queue, int* descriptor) {
  return guarded([&] {
    auto& entries = open(queue).state->entries;
    required(descriptor, "descriptor") = entries.descriptor();
    entries.watch_descriptor(true);
  });
}

weft_status weft_canceller_new(weft_canceller** canceller) {
  return create(canceller, [] { return std::stop_source{}; });
}

weft_status weft_canceller_free(weft_canceller* canceller) {
  return destroy(canceller);
}

weft_status weft_cancel(weft_canceller* canceller) {
  return guarded([&] { open(canceller).source.request_stop(); });
}
