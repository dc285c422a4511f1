/* A service in a poll loop, and its client. The service hands out a grant on a counter in its own
   memory, and the client adds to the counter while its link is broken again and again.

     gcc counter.c -o counter $(pkg-config --cflags --libs weft) */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weft/weft.h>

enum { OPEN_COUNTER = 1, ADDITIONS = 1000 };

struct service {
  weft_runtime* node;
  weft_region* memory;
  weft_grant* grant;
  uint64_t counter;
};

struct client {
  weft_runtime* node;
  weft_endpoint* peer;
  weft_descriptor counter;
  int added;
};

static void must(weft_status status) {
  if (status != WEFT_OK) {
    (void)fprintf(stderr, "%s: %s\n", weft_status_name(status), weft_last_error());
    abort();
  }
}

/* Lets the caller, and nobody else, apply atomics to the counter. */
static void open_counter(struct service* service, weft_entry* call) {
  const weft_range word = {0, sizeof service->counter};
  weft_descriptor descriptor;
  must(weft_grant_new(service->memory, call->endpoint, &word, 1, WEFT_ACCESS_ATOMIC, NULL,
                      &service->grant));
  must(weft_grant_descriptor(service->grant, &descriptor));
  must(weft_reply(call, &descriptor, sizeof descriptor));
}

/* Each completion starts the next addition. The first is the call's, and has the descriptor. */
static void add_again(struct client* client, const weft_entry* ended, weft_queue* queue) {
  if (ended->status != WEFT_OK) {
    (void)fprintf(stderr, "%s\n", ended->error);
    abort();
  }
  if (ended->size == sizeof client->counter) {
    memcpy(&client->counter, ended->bytes, sizeof client->counter);
  } else if (++client->added == ADDITIONS) {
    return;
  }
  must(weft_atomic(client->peer, WEFT_ATOMIC_ADD, WEFT_UINT64, &client->counter, 0, 1, NULL,
                   weft_to_queue(queue, client)));
  if (client->added % 100 == 50) {
    must(weft_endpoint_drop_link(client->peer));
  }
}

int main(void) {
  struct service service = {0};
  struct client client = {0};
  weft_queue* queue = NULL;
  char address[WEFT_ADDRESS_BYTES];

  must(weft_runtime_start(NULL, &service.node));
  must(weft_queue_new(service.node, 16, &queue));
  must(weft_region_register(service.node, &service.counter, sizeof service.counter,
                            WEFT_ACCESS_LOCAL, NULL, &service.memory));
  must(weft_on_call(service.node, OPEN_COUNTER, weft_to_queue(queue, &service)));
  must(weft_listen(service.node, "127.0.0.1:0", address, sizeof address));

  must(weft_runtime_start(NULL, &client.node));
  must(weft_connect(client.node, address, NULL, &client.peer));
  must(weft_call(client.peer, OPEN_COUNTER, NULL, 0, NULL, weft_to_queue(queue, &client)));

  struct pollfd watch = {.events = POLLIN};
  must(weft_queue_descriptor(queue, &watch.fd));
  while (client.added < ADDITIONS && poll(&watch, 1, 60000) == 1) {
    weft_entry* entries[16];
    size_t count = 0;
    must(weft_queue_read(queue, entries, 16, &count));
    for (size_t index = 0; index < count; ++index) {
      if (entries[index]->kind == WEFT_ENTRY_CALL) {
        open_counter(entries[index]->context, entries[index]);
      } else {
        add_again(entries[index]->context, entries[index], queue);
      }
      must(weft_entry_free(entries[index]));
    }
  }

  must(weft_region_revoke(service.memory, weft_to_caller(NULL)));
  printf("the counter is at %" PRIu64 "\n", service.counter);
  must(weft_grant_free(service.grant));
  must(weft_region_free(service.memory));
  must(weft_endpoint_free(client.peer));
  must(weft_runtime_free(client.node));
  must(weft_runtime_free(service.node));
  must(weft_queue_free(queue));
  return service.counter == ADDITIONS ? EXIT_SUCCESS : EXIT_FAILURE;
}
