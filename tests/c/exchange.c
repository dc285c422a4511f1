/* Exchanges every operation with node.cpp, in both directions.

     exchange ADDRESS TRANSPORT THREADING */
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "check.h"

enum { ECHO = 1, DESCRIBE = 2, REFUSE = 3, NEVER_ANSWER = 4, TENANT = 5, TAKE_TURN = 6 };
enum { LARGE = 300000 };

static weft_runtime* node;
static weft_endpoint* peer;
static weft_queue* incoming;
static weft_queue* completions;
static weft_queue* events;
static weft_descriptor theirs;
static bool is_on_shm;
static unsigned char source[LARGE];
static unsigned char target[LARGE];
static atomic_int log_lines;

static void count_line(void* context, uint32_t level, const char* line) {
  CHECK(level >= WEFT_LOG_INFO && line[0] != '\0');
  atomic_fetch_add((atomic_int*)context, 1);
}

static bool has_bytes(const weft_entry* entry, const void* bytes, size_t size) {
  return entry->status == WEFT_OK && entry->size == size && memcmp(entry->bytes, bytes, size) == 0;
}

static void expect_entry(weft_queue* queue, const void* bytes, size_t size) {
  weft_entry* entry = next_entry(queue);
  CHECK(has_bytes(entry, bytes, size));
  MUST(weft_entry_free(entry));
}

static weft_status completion_status(weft_status* cause) {
  weft_entry* entry = next_entry(completions);
  const weft_status status = entry->status;
  CHECK(entry->kind == WEFT_ENTRY_COMPLETION && (status == WEFT_OK) == (entry->error[0] == '\0'));
  *cause = entry->cause;
  MUST(weft_entry_free(entry));
  return status;
}

static void expect_event(uint32_t event) {
  weft_entry* entry = next_entry(events);
  CHECK(entry->kind == WEFT_ENTRY_EVENT && entry->event == event);
  CHECK(weft_endpoint_equal(entry->endpoint, peer));
  MUST(weft_entry_free(entry));
}

static void connect_to(const char* address, const char* transport, uint32_t threading) {
  weft_config* config = NULL;
  MUST(weft_config_new(&config));
  MUST(weft_config_read_environment(config));
  MUST(weft_config_set(config, "transports", transport));
  MUST(weft_config_set_threading(config, threading));
  MUST(weft_config_set_log(config, count_line, &log_lines));
  MUST(weft_runtime_start(config, &node));
  MUST(weft_config_free(config));
  MUST(weft_queue_new(node, 1, &incoming));
  MUST(weft_queue_new(node, 4, &completions));
  MUST(weft_queue_new(node, 1, &events));
  MUST(weft_on_event(node, weft_to_queue(events, NULL)));
  MUST(weft_on_message(node, ECHO, weft_to_queue(incoming, NULL)));
  MUST(weft_connect(node, address, WEFT_OPTIONS({WEFT_OPTION_PEER_NAME, 0, "c++"}), &peer));
  expect_event(WEFT_EVENT_CONNECTED);

  char text[8];
  MUST(weft_endpoint_text(peer, WEFT_INFO_TRANSPORT, text, sizeof text));
  CHECK(strcmp(text, transport) == 0);
  CHECK(weft_endpoint_text(peer, WEFT_INFO_STATUS, text, sizeof text) == WEFT_E_TRUNCATED);
  CHECK(strcmp(text, "connect") == 0);
}

static void send_messages(void) {
  int descriptor = -1;
  MUST(weft_queue_descriptor(incoming, &descriptor));
  struct pollfd watch = {descriptor, POLLIN, 0};
  CHECK(poll(&watch, 1, 0) == 0);
  MUST(weft_send(peer, ECHO, "small", 5, NULL, weft_to_caller(NULL)));
  CHECK(poll(&watch, 1, 60000) == 1);
  expect_entry(incoming, "small", 5);
  CHECK(poll(&watch, 1, 0) == 0);

  memcpy(target, source, LARGE);
  MUST(weft_send(peer, ECHO, target, LARGE, NULL, weft_to_nobody()));
  memset(target, 0, LARGE); /* It was copied. */
  MUST(weft_flush(peer, NULL, weft_to_caller(NULL)));
  expect_entry(incoming, source, LARGE);

  CHECK(weft_send(peer, 99, NULL, 0, NULL, weft_to_caller(NULL)) == WEFT_E_NO_HANDLER);
  MUST(weft_send(peer, 99, NULL, 0, NULL, weft_to_nobody()));
  expect_event(WEFT_EVENT_SEND_FAILED);
  MUST(weft_when_writable(peer, NULL, weft_to_caller(NULL)));
}

static void make_calls(void) {
  weft_entry* reply = NULL;
  MUST(weft_call(peer, ECHO, source, LARGE, NULL, weft_to_caller(&reply)));
  CHECK(has_bytes(reply, source, LARGE));
  MUST(weft_entry_free(reply));

  MUST(weft_call(peer, TENANT, NULL, 0, WEFT_OPTIONS({WEFT_OPTION_METADATA, 0, "tenant=a=b"}),
                 weft_to_queue(completions, NULL)));
  expect_entry(completions, "a=b", 3);

  CHECK(weft_call(peer, REFUSE, NULL, 0, NULL, weft_to_caller(&reply)) == WEFT_E_REMOTE_ERROR);
  CHECK(reply->application_status == 404 && strstr(reply->error, "no such key") != NULL);
  MUST(weft_entry_free(reply));

  CHECK(weft_call(peer, NEVER_ANSWER, NULL, 0,
                  WEFT_OPTIONS({WEFT_OPTION_TIMEOUT_NS, 1000000, NULL}),
                  weft_to_caller(NULL)) != WEFT_OK);
  CHECK(weft_last_cause() == WEFT_E_TIMED_OUT);
}

static void fill_the_queue_and_cancel(void) {
  weft_canceller* canceller = NULL;
  MUST(weft_canceller_new(&canceller));
  for (int call = 0; call < 5; ++call) {
    CHECK(weft_call(peer, NEVER_ANSWER, NULL, 0,
                    WEFT_OPTIONS({WEFT_OPTION_CANCELLER, 0, canceller}),
                    weft_to_queue(completions, NULL)) == (call < 4 ? WEFT_OK : WEFT_E_WOULD_BLOCK));
  }
  CHECK(weft_queue_wait(completions, 1000000) == WEFT_E_TIMED_OUT);
  MUST(weft_queue_wake(completions));
  CHECK(weft_queue_wait(completions, WEFT_FOREVER) == WEFT_E_CANCELLED);
  MUST(weft_cancel(canceller));
  MUST(weft_canceller_free(canceller));
  for (int call = 0; call < 4; ++call) {
    weft_status cause = WEFT_OK;
    CHECK(completion_status(&cause) != WEFT_OK && cause == WEFT_E_CANCELLED);
  }
}

static void match_messages(void) {
  weft_entry* got = NULL;
  MUST(weft_post(peer, "plain", 5, WEFT_OPTIONS({WEFT_OPTION_REMOTE_DATA, 77, NULL}),
                 weft_to_nobody()));
  MUST(weft_receive(node, peer, NULL, target, LARGE, NULL, weft_to_caller(&got)));
  CHECK(has_bytes(got, "plain", 5) && got->flags == WEFT_FLAG_REMOTE_DATA && got->value == 77);
  MUST(weft_entry_free(got));

  const weft_tag_pattern pattern = {0x100, 0xff};
  MUST(weft_receive(node, NULL, &pattern, target, LARGE, NULL, weft_to_queue(completions, &got)));
  MUST(weft_send_tagged(peer, 0x207, "other", 5, NULL, weft_to_nobody()));
  MUST(weft_send_tagged(peer, 0x107, source, LARGE, NULL, weft_to_caller(NULL)));
  got = next_entry(completions);
  CHECK(has_bytes(got, source, LARGE) && got->tag == 0x107 && got->context == (void*)&got);
  CHECK(weft_endpoint_equal(got->endpoint, peer));
  MUST(weft_entry_free(got));

  const weft_tag_pattern other = {0x207, 0};
  MUST(weft_probe(node, peer, &other, &got));
  CHECK(got != NULL && got->size == 5);
  MUST(weft_entry_free(got));
  weft_entry* claim = NULL;
  MUST(weft_claim(node, NULL, &other, &claim));
  MUST(weft_probe(node, peer, &other, &got));
  CHECK(claim != NULL && got == NULL);
  MUST(weft_receive_claimed(claim, target, 2, WEFT_OPTIONS({WEFT_OPTION_ALLOW_TRUNCATION, 1, NULL}),
                            weft_to_caller(&got)));
  CHECK(got->overflow == 3 && memcmp(target, "ot", 2) == 0);
  MUST(weft_entry_free(got));
  MUST(weft_entry_free(claim));
}

static uint64_t apply(uint32_t op, uint32_t type, uint64_t offset, uint64_t operand) {
  weft_entry* done = NULL;
  MUST(weft_atomic(peer, op, type, &theirs, offset, operand, NULL, weft_to_caller(&done)));
  const uint64_t found = done->value;
  MUST(weft_entry_free(done));
  return found;
}

static void access_memory(void) {
  weft_entry* done = NULL;
  uint64_t length = 0;
  MUST(weft_call(peer, DESCRIBE, NULL, 0, NULL, weft_to_caller(&done)));
  memcpy(&theirs, done->bytes, sizeof theirs);
  MUST(weft_entry_free(done));
  MUST(weft_descriptor_length(&theirs, &length));
  CHECK(length == 2 * LARGE);

  memset(target, 0, LARGE);
  MUST(weft_put(peer, target, 16, &theirs, 0, NULL, weft_to_nobody()));
  MUST(weft_put(peer, source, LARGE, &theirs, 64, NULL, weft_to_caller(NULL)));
  MUST(weft_get(peer, target, LARGE, &theirs, 64, WEFT_OPTIONS({WEFT_OPTION_FENCE, 1, NULL}),
                weft_to_caller(NULL)));
  CHECK(memcmp(source, target, LARGE) == 0);
  CHECK(weft_get(peer, target, 8, &theirs, length, NULL, weft_to_caller(NULL)) ==
        WEFT_E_OUT_OF_BOUNDS);

  CHECK(apply(WEFT_ATOMIC_ADD, WEFT_UINT64, 0, 12) == 0);
  CHECK(apply(WEFT_ATOMIC_AND, WEFT_UINT64, 0, 6) == 12);
  CHECK(apply(WEFT_ATOMIC_OR, WEFT_UINT64, 0, 3) == 4);
  CHECK(apply(WEFT_ATOMIC_XOR, WEFT_UINT32, 0, 1) == 7);
  CHECK(apply(WEFT_ATOMIC_MAX, WEFT_INT64, 0, (uint64_t)-1) == 6);
  CHECK(apply(WEFT_ATOMIC_MIN, WEFT_INT32, 0, (uint64_t)-2) == 6);
  CHECK((int64_t)apply(WEFT_ATOMIC_SWAP, WEFT_INT32, 0, 40) == -2);
  MUST(weft_compare_swap(peer, WEFT_UINT64, &theirs, 0, 41, 1, NULL, weft_to_nobody()));
  MUST(weft_compare_swap(peer, WEFT_UINT64, &theirs, 0, 40, 2, NULL, weft_to_nobody()));
  CHECK(apply(WEFT_ATOMIC_ADD, WEFT_UINT64, 0, 0) == 2);
}

static void run_transfers(void) {
  weft_transfer* transfer = NULL;
  const weft_part scattered[] = {{source, 1000, &theirs, 9000},
                                 {source + 1000, 1000, &theirs, 8000}};
  MUST(weft_transfer_new(WEFT_TRANSFER_PUT, scattered, 2, &transfer));
  MUST(weft_transfer_run_and_notify(peer, transfer, ECHO, "landed", 6, NULL, weft_to_caller(NULL)));
  MUST(weft_transfer_free(transfer));
  expect_entry(incoming, "landed", 6);

  const weft_part whole = {target, 2000, &theirs, 8000};
  MUST(weft_transfer_new(WEFT_TRANSFER_GET, &whole, 1, &transfer));
  MUST(weft_transfer_run(peer, transfer, NULL, weft_to_caller(NULL)));
  MUST(weft_transfer_free(transfer));
  CHECK(memcmp(target, source + 1000, 1000) == 0 && memcmp(target + 1000, source, 1000) == 0);
}

static void lend(void) {
  weft_region* region = NULL;
  void* bytes = NULL;
  size_t size = 0;
  MUST(weft_region_allocate(node, LARGE, WEFT_ACCESS_REMOTE_READ, NULL, &region));
  MUST(weft_region_bytes(region, &bytes, &size));
  memcpy(bytes, source, size);
  MUST(weft_lend(peer, ECHO, region, 8, LARGE - 8, NULL, weft_to_caller(NULL)));
  MUST(weft_region_free(region));
  expect_entry(incoming, source + 8, LARGE - 8);
}

static void refuse(weft_entry* call) {
  CHECK(weft_entry_free(call) == WEFT_E_INVALID_ARGUMENT);
  CHECK(weft_flush(call->endpoint, NULL, weft_to_caller(NULL)) == WEFT_E_WOULD_DEADLOCK);
  MUST(weft_fail(call, -7, "not today"));
  CHECK(weft_reply(call, NULL, 0) == WEFT_E_INVALID_ARGUMENT);
}

/* Passes an entry to the main thread, which waits on the queue `incoming`. */
static void keep(weft_entry* entry) {
  MUST(weft_entry_keep(entry, entry->context));
  MUST(weft_queue_wake(incoming));
}

static void serve(void) {
  static _Alignas(8) char memory[64];
  weft_region* region = NULL;
  weft_grant* grant = NULL;
  weft_descriptor ours;
  const weft_range range = {32, 16};
  MUST(weft_region_register(node, memory, sizeof memory, WEFT_ACCESS_LOCAL, NULL, &region));
  MUST(weft_grant_new(region, peer, &range, 1, WEFT_ACCESS_ALL & ~WEFT_ACCESS_LOCAL, NULL, &grant));
  MUST(weft_grant_descriptor(grant, &ours));

  weft_entry* call = NULL;
  weft_entry* loan = NULL;
  MUST(weft_on_call(node, ECHO, weft_to_callback(keep, &call)));
  MUST(weft_on_call(node, REFUSE, weft_to_callback(refuse, NULL)));
  MUST(weft_on_call(node, NEVER_ANSWER, weft_to_queue(incoming, NULL)));
  MUST(weft_on_message(node, DESCRIBE, weft_to_callback(keep, &loan)));
  MUST(weft_call(peer, TAKE_TURN, &ours, sizeof ours, NULL, weft_to_queue(completions, NULL)));

  const char* value = NULL;
  size_t size = 0;
  uint64_t time_left = 0;
  CHECK(weft_queue_wait(incoming, PATIENCE_NS) == WEFT_E_CANCELLED);
  CHECK(call->kind == WEFT_ENTRY_CALL && call->id == ECHO && has_bytes(call, "ask", 3));
  MUST(weft_call_time_left(call, &time_left));
  CHECK(time_left > PATIENCE_NS && time_left != WEFT_FOREVER);
  MUST(weft_call_metadata(call, "tenant", &value, &size));
  MUST(weft_reply(call, value, size));
  MUST(weft_entry_free(call));
  MUST(weft_entry_free(next_entry(incoming)));

  bool intact = false;
  CHECK(weft_queue_wait(incoming, PATIENCE_NS) == WEFT_E_CANCELLED);
  memset(target, 9, LARGE);
  CHECK(has_bytes(loan, target, LARGE) && (loan->flags == WEFT_FLAG_IN_PLACE) == is_on_shm);
  MUST(weft_entry_is_intact(loan, &intact));
  CHECK(intact);
  MUST(weft_entry_free(loan));
  expect_entry(completions, "", 0);

  MUST(weft_grant_revoke(grant, weft_to_caller(NULL)));
  MUST(weft_region_revoke(region, weft_to_caller(NULL)));
  CHECK(memory[32] == 5 && memcmp(memory + 40, "from C++", 8) == 0);
  MUST(weft_grant_free(grant));
  MUST(weft_region_free(region));
}

static void lose_the_link_and_leave(void) {
  uint64_t reconnects = 0;
  MUST(weft_endpoint_drop_link(peer));
  expect_event(WEFT_EVENT_DEGRADED);
  MUST(weft_send(peer, ECHO, "again", 5, WEFT_OPTIONS({WEFT_OPTION_WAIT_FOR_ROOM, 1, NULL}),
                 weft_to_queue(completions, NULL)));
  expect_event(WEFT_EVENT_RESUMED);
  expect_entry(incoming, "again", 5);
  MUST(weft_endpoint_number(peer, WEFT_INFO_RECONNECTS, &reconnects));
  CHECK(reconnects == 1 && atomic_load(&log_lines) > 0);

  MUST(weft_endpoint_close(peer, PATIENCE_NS, weft_to_caller(NULL)));
  expect_event(WEFT_EVENT_CLOSED);
  MUST(weft_runtime_drain(node, PATIENCE_NS, weft_to_caller(NULL)));
  MUST(weft_runtime_free(node));

  /* Handles outlive their runtime, and a queue may be freed with an entry in it. */
  CHECK(weft_send(peer, ECHO, NULL, 0, NULL, weft_to_nobody()) == WEFT_E_CLOSED);
  CHECK(weft_endpoint_close(peer, 0, weft_to_caller(NULL)) == WEFT_E_CLOSED);
  CHECK(weft_queue_wait(events, WEFT_FOREVER) == WEFT_E_CLOSED);
  MUST(weft_queue_wait(completions, 0));
  MUST(weft_endpoint_free(peer));
  MUST(weft_queue_free(incoming));
  MUST(weft_queue_free(completions));
  MUST(weft_queue_free(events));
}

int main(int count, char** arguments) {
  CHECK(count == 4);
  for (size_t index = 0; index < LARGE; ++index) {
    source[index] = (unsigned char)(index % 251);
  }
  is_on_shm = strcmp(arguments[2], "shm") == 0;
  connect_to(arguments[1], arguments[2],
             strcmp(arguments[3], "host_first") == 0 ? WEFT_HOST_FIRST : WEFT_OWN_THREADS);
  send_messages();
  make_calls();
  fill_the_queue_and_cancel();
  match_messages();
  access_memory();
  run_transfers();
  lend();
  serve();
  lose_the_link_and_leave();
  puts("all is well");
}
