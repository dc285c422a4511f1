#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <weft/weft.h>

#define CHECK(holds) check((holds), #holds, __LINE__)
#define MUST(call) CHECK((call) == WEFT_OK)
#define PATIENCE_NS 60000000000ULL

static inline void check(bool holds, const char* what, int line) {
  if (!holds) {
    (void)fprintf(stderr, "line %d: %s\nlast error: %s\n", line, what, weft_last_error());
    abort();
  }
}

static inline weft_entry* next_entry(weft_queue* queue) {
  weft_entry* entry = NULL;
  size_t count = 0;
  MUST(weft_queue_wait(queue, PATIENCE_NS));
  MUST(weft_queue_read(queue, &entry, 1, &count));
  CHECK(count == 1);
  return entry;
}
