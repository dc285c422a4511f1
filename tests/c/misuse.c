/* Gives each function a wrong argument. interface_test.py writes wrong_pointers.inc from the
   header: a call for each pointer of each function, with the variables below as the other
   arguments. */
#include <string.h>

#include "check.h"

#define REFUSED(call, words) \
  CHECK((call) == WEFT_E_INVALID_ARGUMENT && strstr(weft_last_error(), words) != NULL)

static weft_config* a_config;
static weft_runtime* a_runtime;
static weft_endpoint* a_endpoint;
static weft_queue* a_queue;
static weft_canceller* a_canceller;
static weft_region* a_region;
static weft_grant* a_grant;
static weft_transfer* a_transfer;
static weft_entry* a_message;
static weft_entry* a_call;
static weft_entry* a_claim;
static weft_descriptor a_descriptor;
static _Alignas(8) char scratch[WEFT_LARGE_BYTES];

/* The runtime talks to itself, and this thread turns it. */
static weft_entry* turn_for_entry(void) {
  while (weft_queue_wait(a_queue, 0) != WEFT_OK) {
    weft_entry* entry = NULL;
    size_t count = 0;
    MUST(weft_shard_turn(a_runtime, 0, 1000000, NULL));
    MUST(weft_queue_read(a_queue, &entry, 1, &count));
    if (count == 1) {
      return entry;
    }
  }
  return next_entry(a_queue);
}

static bool remember_peer(void* context, weft_endpoint* peer) {
  REFUSED(weft_endpoint_free(peer), "weft frees");
  MUST(weft_endpoint_set_context(peer, context));
  return true;
}

static void set_up(void) {
  char address[WEFT_ADDRESS_BYTES];
  const weft_range range = {0, 8};
  MUST(weft_config_new(&a_config));
  MUST(weft_config_set_threading(a_config, WEFT_HOST_TURNED));
  MUST(weft_runtime_start(a_config, &a_runtime));
  MUST(weft_queue_new(a_runtime, 8, &a_queue));
  MUST(weft_canceller_new(&a_canceller));
  MUST(weft_on_accept(a_runtime, remember_peer, scratch));
  MUST(weft_on_message(a_runtime, 1, weft_to_queue(a_queue, NULL)));
  MUST(weft_on_call(a_runtime, 1, weft_to_queue(a_queue, NULL)));
  MUST(weft_listen(a_runtime, "127.0.0.1:0", address, sizeof address));
  MUST(weft_connect(a_runtime, address, NULL, &a_endpoint));
  MUST(weft_region_allocate(a_runtime, 4096, WEFT_ACCESS_ALL, NULL, &a_region));
  MUST(weft_region_descriptor(a_region, &a_descriptor));
  MUST(weft_grant_new(a_region, a_endpoint, &range, 1, WEFT_ACCESS_REMOTE_READ, NULL, &a_grant));
  const weft_part part = {scratch, 8, &a_descriptor, 0};
  MUST(weft_transfer_new(WEFT_TRANSFER_GET, &part, 1, &a_transfer));
  MUST(weft_post(a_endpoint, "x", 1, NULL, weft_to_nobody()));
  MUST(weft_send(a_endpoint, 1, "x", 1, NULL, weft_to_nobody()));
  MUST(weft_call(a_endpoint, 1, "x", 1, NULL, weft_to_queue(a_queue, NULL)));
  a_message = turn_for_entry();
  a_call = turn_for_entry();
  MUST(weft_claim(a_runtime, NULL, NULL, &a_claim));
  void* context = NULL;
  MUST(weft_endpoint_context(a_message->endpoint, &context));
  CHECK(a_claim != NULL && context == scratch);
  MUST(weft_stop_listening(a_runtime, address));
}

static void give_wrong_values(weft_target done) {
  weft_endpoint* endpoint = a_endpoint;
  weft_region* region = NULL;
  weft_transfer* transfer = NULL;
  weft_queue* queue = NULL;
  uint64_t number = 0;
  const weft_descriptor garbage = {{0xff}};
  const weft_target unknown = {9, NULL, NULL, NULL};
  weft_entry copy = *a_call;

  REFUSED(weft_config_set(a_config, "shards", "many"), "shards");
  REFUSED(weft_config_set_threading(a_config, 3), "threading");
  REFUSED(weft_queue_new(a_runtime, 0, &queue), "capacity");
  REFUSED(weft_listen(a_runtime, "127.0.0.1:0", scratch, 8), "WEFT_ADDRESS_BYTES");
  REFUSED(weft_shard_turn(a_runtime, 1, 0, NULL), "shards");
  REFUSED(
      weft_connect(a_runtime, "127.0.0.1:1", WEFT_OPTIONS({WEFT_OPTION_FENCE, 1, NULL}), &endpoint),
      "option 3");
  CHECK(endpoint == NULL);
  CHECK(weft_connect(a_runtime, "no port", NULL, &endpoint) == WEFT_E_INVALID_ADDRESS);
  REFUSED(weft_flush(a_endpoint, WEFT_OPTIONS({9999, 1, NULL}), done), "option 9999");
  REFUSED(weft_flush(a_endpoint, WEFT_OPTIONS({WEFT_OPTION_CANCELLER, 0, a_queue}), done),
          "canceller");
  REFUSED(weft_flush(a_endpoint, WEFT_OPTIONS({WEFT_OPTION_METADATA, 0, "bare"}), done),
          "key=value");
  REFUSED(weft_flush(a_endpoint, NULL, unknown), "kind");
  REFUSED(weft_flush(a_endpoint, NULL, weft_to_callback(NULL, NULL)), "callback");
  REFUSED(weft_flush(a_endpoint, NULL, weft_to_queue(NULL, NULL)), "queue");
  REFUSED(weft_on_event(a_runtime, weft_to_caller(NULL)), "caller");
  REFUSED(weft_send(a_endpoint, 1, scratch, SIZE_MAX, NULL, done), "size");
  REFUSED(weft_post(a_endpoint, scratch, sizeof scratch, NULL, weft_to_nobody()), "target");
  REFUSED(weft_get(a_endpoint, scratch, 8, &a_descriptor, 0, NULL, weft_to_nobody()), "target");
  CHECK(weft_get(a_endpoint, scratch, 8, &garbage, 0, NULL, done) != WEFT_OK);
  REFUSED(weft_atomic(a_endpoint, 7, WEFT_UINT64, &a_descriptor, 0, 0, NULL, done), "op");
  REFUSED(weft_atomic(a_endpoint, 0, 4, &a_descriptor, 0, 0, NULL, done), "type");
  REFUSED(weft_region_allocate(a_runtime, 8, 256, NULL, &region), "access");
  REFUSED(weft_transfer_new(2, NULL, 0, &transfer), "direction");
  CHECK(weft_transfer_new(0, (weft_part*)scratch, 1500001, &transfer) == WEFT_E_LIMIT_REACHED);
  REFUSED(weft_endpoint_number(a_endpoint, WEFT_INFO_STATUS, &number), "what");
  REFUSED(weft_endpoint_free(a_message->endpoint), "weft frees");
  REFUSED(weft_reply(a_message, NULL, 0), "kind");
  REFUSED(weft_reply(&copy, NULL, 0), "copy");
  CHECK(weft_flush(a_endpoint, NULL, weft_to_caller(NULL)) == WEFT_E_WOULD_DEADLOCK);
  CHECK(strcmp(weft_status_name(-1), "unknown") == 0 && !weft_endpoint_equal(NULL, NULL));
}

int main(void) {
  set_up();
  const weft_target a_target = weft_to_queue(a_queue, NULL);
  const weft_part a_part = {scratch, 8, &a_descriptor, 0};
#include "wrong_pointers.inc"
  give_wrong_values(a_target);

  /* None of that has had an effect: the call is still open. */
  MUST(weft_reply(a_call, "ok", 2));
  weft_entry* reply = turn_for_entry();
  CHECK(reply->status == WEFT_OK && reply->size == 2);
  weft_entry* entries[] = {reply, a_message, a_call, a_claim, NULL};
  for (size_t index = 0; index < 5; ++index) {
    MUST(weft_entry_free(entries[index]));
  }
  MUST(weft_transfer_free(a_transfer));
  MUST(weft_grant_free(a_grant));
  MUST(weft_region_free(a_region));
  MUST(weft_canceller_free(a_canceller));
  MUST(weft_endpoint_free(a_endpoint));
  MUST(weft_queue_free(a_queue));
  MUST(weft_runtime_free(a_runtime));
  MUST(weft_config_free(a_config));
  puts("all is well");
}
