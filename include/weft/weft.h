/* weft's C interface, in C11. docs/c.md is its manual.

   Its binary form is frozen: a later release adds functions, constants, and members at the end of
   weft_entry, and changes nothing else.

   A function that can fail gives a weft_status, and after a failure has had no effect. Any thread
   may call any function, and a handle may be freed once no other thread is using it. Freeing NULL
   does nothing. Handles may outlive their runtime, and then say WEFT_E_CLOSED. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/** WEFT_OK or a WEFT_E_ value. <weft/error.hpp> explains each. A later release may have more. */
typedef int32_t weft_status;

enum {
  WEFT_OK = 0,
  WEFT_E_WOULD_BLOCK = 1,
  WEFT_E_INVALID_ARGUMENT = 2,
  WEFT_E_INVALID_ADDRESS = 3,
  WEFT_E_ADDRESS_IN_USE = 4,
  WEFT_E_UNREACHABLE = 5,
  WEFT_E_TRANSPORT_UNAVAILABLE = 6,
  WEFT_E_PROTOCOL_ERROR = 7,
  WEFT_E_INCOMPATIBLE_PEER = 8,
  WEFT_E_REFUSED = 9,
  WEFT_E_NO_HANDLER = 10,
  WEFT_E_HANDLER_FAILED = 11,
  WEFT_E_MESSAGE_TOO_LARGE = 12,
  WEFT_E_NOT_SENT = 13,
  WEFT_E_OUTCOME_UNKNOWN = 14,
  WEFT_E_SESSION_RESET = 15,
  WEFT_E_TIMED_OUT = 16,
  WEFT_E_CANCELLED = 17,
  WEFT_E_CLOSED = 18,
  WEFT_E_PEER_CLOSED = 19,
  WEFT_E_PEER_SHUTDOWN = 20,
  WEFT_E_PEER_RESTARTED = 21,
  WEFT_E_LINK_LOST = 22,
  WEFT_E_ACTOR_FAILED = 23,
  WEFT_E_SYSTEM_ERROR = 24,
  WEFT_E_UNSUPPORTED = 25,
  WEFT_E_LIMIT_REACHED = 26,
  WEFT_E_BUSY = 27,
  WEFT_E_UNMAPPED_MEMORY = 28,
  WEFT_E_READ_ONLY_MEMORY = 29,
  WEFT_E_LENGTH_OVERFLOW = 30,
  WEFT_E_MEMLOCK_LIMIT = 31,
  WEFT_E_KEY_OUT_OF_RANGE = 32,
  WEFT_E_KEY_IN_USE = 33,
  WEFT_E_OUT_OF_KEYS = 34,
  WEFT_E_INVALID_KEY = 35,
  WEFT_E_ACCESS_DENIED = 36,
  WEFT_E_OUT_OF_BOUNDS = 37,
  WEFT_E_MISALIGNED = 38,
  WEFT_E_TRUNCATED = 39,
  WEFT_E_PUT_FAILED = 40,
  WEFT_E_REMOTE_ERROR = 41,
  WEFT_E_REQUEST_DROPPED = 42,
  WEFT_E_ERROR_PENDING = 43,
  WEFT_E_WOULD_DEADLOCK = 44,
  WEFT_E_AUTHENTICATION_FAILED = 45,
  WEFT_E_APPLICATION = 46,
  WEFT_E_MALFORMED_PAYLOAD = 47
};

/** Such as "ok" or "would_block". Never NULL. */
const char* weft_status_name(weft_status status);

/** The sentence for this thread's last failed call, valid until its next one. Never NULL. */
const char* weft_last_error(void);

/** What led to that failure, as WEFT_E_TIMED_OUT may lead to WEFT_E_NOT_SENT; or WEFT_OK. */
weft_status weft_last_cause(void);

/** The library's release, such as "0.2.0". */
const char* weft_version(void);

/* ---- Handles ---- */

typedef struct weft_config weft_config;
typedef struct weft_runtime weft_runtime;
typedef struct weft_endpoint weft_endpoint;
typedef struct weft_queue weft_queue;
typedef struct weft_canceller weft_canceller;
typedef struct weft_region weft_region;
typedef struct weft_grant weft_grant;
typedef struct weft_transfer weft_transfer;

/* ---- Options ---- */

/** Functions take a list of these that ends with WEFT_OPTION_END, or NULL for none. A key that the
    function does not have is an error. The list need not outlast the call. */
typedef struct weft_option {
  uint32_t key;
  uint64_t number;     /**< A flag is on unless this is 0. */
  const void* pointer; /**< For the keys that say so. */
} weft_option;

/** Makes a list in C, as in `WEFT_OPTIONS({WEFT_OPTION_FENCE, 1, NULL})`. */
#define WEFT_OPTIONS(...) ((const weft_option[]){__VA_ARGS__, {WEFT_OPTION_END, 0, NULL}})

enum {
  WEFT_OPTION_END = 0,

  /* For operations. */
  WEFT_OPTION_TIMEOUT_NS = 1,
  WEFT_OPTION_CANCELLER = 2,        /**< `pointer` is a weft_canceller. */
  WEFT_OPTION_FENCE = 3,            /**< It waits for the endpoint's earlier puts and gets. */
  WEFT_OPTION_FAIL_FAST = 4,        /**< It does not wait for a link. */
  WEFT_OPTION_RESET_ON_GAP = 5,     /**< Giving it up ends the session. */
  WEFT_OPTION_REMOTE_DATA = 6,      /**< For weft_post: weft_entry.value at the peer. */
  WEFT_OPTION_ALLOW_TRUNCATION = 7, /**< A receive that is too small succeeds. */
  WEFT_OPTION_METADATA = 8,         /**< For a call. `pointer` is "key=value". May be repeated. */
  /** In place of WEFT_E_WOULD_BLOCK, it waits in line, and may read even a small buffer until it
      completes. */
  WEFT_OPTION_WAIT_FOR_ROOM = 9,
  /** A send or a put succeeds as soon as its buffer may be used again. */
  WEFT_OPTION_UNTIL_BUFFER_FREE = 10,

  /* For weft_connect. */
  WEFT_OPTION_CHANNEL = 100,   /**< `pointer` is a name. Two nodes that dial each other share. */
  WEFT_OPTION_PEER_NAME = 101, /**< `pointer` is the only name that will do. */
  WEFT_OPTION_SHARD = 102,
  WEFT_OPTION_CONTINUE_AFTER_RESET = 103,
  WEFT_OPTION_LINK_TIMEOUT_NS = 104,
  WEFT_OPTION_SESSION_TIMEOUT_NS = 105,

  /* For regions. */
  WEFT_OPTION_KEY = 200, /**< The application's key, with `domain.keys = "scalable"`. */

  /* For weft_grant_new. */
  WEFT_OPTION_EXPIRES_AFTER_NS = 300
};

/** As a time-out: none. */
#define WEFT_FOREVER UINT64_MAX

/* ---- Entries: completions, messages, calls and events ---- */

enum {
  WEFT_ENTRY_COMPLETION = 1,
  WEFT_ENTRY_MESSAGE = 2,
  WEFT_ENTRY_CALL = 3,
  WEFT_ENTRY_EVENT = 4,
  WEFT_ENTRY_CLAIM = 5 /**< From weft_claim. */
};

/** <weft/event.hpp> explains each. A later release may have more. */
enum {
  WEFT_EVENT_CONNECTED = 0,
  WEFT_EVENT_DEGRADED = 1,
  WEFT_EVENT_RESUMED = 2,
  WEFT_EVENT_RESET = 3,
  WEFT_EVENT_CLOSED = 4,
  WEFT_EVENT_SEND_FAILED = 5,
  WEFT_EVENT_DELIVERY_FAILED = 6
};

/** Bits of weft_entry.flags. */
enum {
  WEFT_FLAG_REMOTE_DATA = 1,     /**< `value` is the sender's WEFT_OPTION_REMOTE_DATA. */
  WEFT_FLAG_EARLIER_SESSION = 2, /**< `endpoint` has been reset since the message came. */
  WEFT_FLAG_IN_PLACE = 4         /**< `bytes` are a lender's own: see weft_entry_is_intact. */
};

/** Only weft makes these, so never copy one. All that it points to lasts as long as it does. */
typedef struct weft_entry {
  const void* internal;
  uint32_t kind;
  uint32_t flags;
  void* context;              /**< The target's. */
  weft_status status;         /**< How the operation ended, or why the event happened. */
  weft_status cause;          /**< What led to `status`, or WEFT_OK. */
  const char* error;          /**< The sentence for `status`, or "". */
  int32_t application_status; /**< What the peer gave weft_fail. */
  uint32_t event;
  weft_endpoint* endpoint; /**< The peer of a message, call, event or receive. Otherwise NULL. */
  const void* bytes;       /**< Of a message, a call or a reply; a receive's buffer. */
  size_t size;             /**< For a receive, the whole message's. */
  size_t overflow;         /**< With WEFT_OPTION_ALLOW_TRUNCATION: the bytes that are missing. */
  uint64_t tag;
  uint64_t value;       /**< What an atomic found, with its sign extended; or remote data. */
  uint64_t pause_ns;    /**< For WEFT_EVENT_RESUMED. */
  uint64_t unconfirmed; /**< For a reset or a close: a bound on the operations in doubt. */
  uint16_t id;          /**< Of a message or a call, or of the one that an event is about. */
} weft_entry;

/** Runs on a shard, and must neither block nor throw. The entry lasts until it returns. */
typedef void (*weft_callback)(weft_entry* entry);

enum { WEFT_TO_NOBODY = 0, WEFT_TO_CALLBACK = 1, WEFT_TO_QUEUE = 2, WEFT_TO_CALLER = 3 };

/** Where entries go. Make one with the four functions below. */
typedef struct weft_target {
  uint32_t kind;
  weft_callback callback;
  weft_queue* queue;
  void* context; /**< For WEFT_TO_CALLER, a `weft_entry**` or NULL. */
} weft_target;

static inline weft_target weft_to_callback(weft_callback callback, void* context) {
  const weft_target target = {WEFT_TO_CALLBACK, callback, NULL, context};
  return target;
}

static inline weft_target weft_to_queue(weft_queue* queue, void* context) {
  const weft_target target = {WEFT_TO_QUEUE, NULL, queue, context};
  return target;
}

/** The call blocks until its operation has ended, and gives that status. Unless `result` is NULL it
    gets the entry, which the host frees; or NULL, if the arguments were wrong. */
static inline weft_target weft_to_caller(weft_entry** result) {
  const weft_target target = {WEFT_TO_CALLER, NULL, NULL, result};
  return target;
}

/** Removes a handler, or starts an operation whose failure is only an event. An operation that goes
    on using its buffer needs another target. */
static inline weft_target weft_to_nobody(void) {
  const weft_target target = {WEFT_TO_NOBODY, NULL, NULL, NULL};
  return target;
}

/** In a callback: makes an entry that lasts until weft_entry_free. It takes over a call's answer. A
    kept message or call counts against the receive budget, and a kept loan is not yet returned. */
weft_status weft_entry_keep(weft_entry* entry, weft_entry** kept);

/** For any entry but a callback's own. An unanswered call then fails with WEFT_E_REQUEST_DROPPED.
 */
weft_status weft_entry_free(weft_entry* entry);

/** For a message. Ask after reading a loan: false means that its lender has taken it back. */
weft_status weft_entry_is_intact(const weft_entry* message, bool* intact);

/* ---- Queues ---- */

/** `capacity`, from 1 to 2^24, bounds the operations that are in flight or unread: past it they say
    WEFT_E_WOULD_BLOCK. Unread messages and calls count against the receive budget instead. */
weft_status weft_queue_new(weft_runtime* runtime, size_t capacity, weft_queue** queue);

/** Entries that are unread or yet to come are dropped, and its handlers fail from now on. */
weft_status weft_queue_free(weft_queue* queue);

/** Never blocks. Takes up to `capacity` entries, oldest first, each for the host to free. */
weft_status weft_queue_read(weft_queue* queue, weft_entry** entries, size_t capacity,
                            size_t* count);

/** Blocks until there is an entry. Says WEFT_E_TIMED_OUT, WEFT_E_CANCELLED after weft_queue_wake,
    or WEFT_E_CLOSED once the queue is empty and its runtime is gone. */
weft_status weft_queue_wait(weft_queue* queue, uint64_t timeout_ns);

/** Ends one wait, or if there is none, the next. */
weft_status weft_queue_wake(weft_queue* queue);

/** For poll or epoll: readable while the queue is not empty. Do not read or close it. */
weft_status weft_queue_descriptor(weft_queue* queue, int* descriptor);

/* ---- Cancelling ---- */

weft_status weft_canceller_new(weft_canceller** canceller);
weft_status weft_canceller_free(weft_canceller* canceller);

/** Ends every operation that has or later gets this WEFT_OPTION_CANCELLER. Each still completes. */
weft_status weft_cancel(weft_canceller* canceller);

/* ---- Configuration. docs/configuration.md lists the keys. ---- */

weft_status weft_config_new(weft_config** config);
weft_status weft_config_free(weft_config* config);

/** As in `weft_config_set(config, "session_timeout", "10s")`. One thread at a time changes it. */
weft_status weft_config_set(weft_config* config, const char* key, const char* value);
weft_status weft_config_read_file(weft_config* config, const char* path);

/** Reads the variables that begin with WEFT_CFG_. */
weft_status weft_config_read_environment(weft_config* config);

/** docs/threads.md explains each. */
enum { WEFT_OWN_THREADS = 0, WEFT_HOST_TURNED = 1, WEFT_HOST_FIRST = 2 };
weft_status weft_config_set_threading(weft_config* config, uint32_t threading);

enum { WEFT_LOG_DEBUG = 0, WEFT_LOG_INFO = 10, WEFT_LOG_WARNING = 20, WEFT_LOG_ERROR = 30 };

/** Any of weft's threads may call it, several at once. It must neither block nor call weft. */
typedef void (*weft_log_callback)(void* context, uint32_t level, const char* line);
weft_status weft_config_set_log(weft_config* config, weft_log_callback callback, void* context);

/* ---- Runtimes ---- */

/** `config` is copied. NULL means the defaults. */
weft_status weft_runtime_start(const weft_config* config, weft_runtime** runtime);

/** Drains, for at most `close_timeout`, and stops. Operations complete first, and no callback runs
    afterwards. Inside a callback it returns at once, and that happens when the callback has. */
weft_status weft_runtime_free(weft_runtime* runtime);

/** Turns new peers away, and closes every endpoint in order. */
weft_status weft_runtime_drain(weft_runtime* runtime, uint64_t timeout_ns, weft_target done);

/** Reads the key file or the certificate again. Sessions go on. */
weft_status weft_runtime_reload_credentials(weft_runtime* runtime);

/** Set, replace or remove a handler. Calls have ids apart from messages. Each endpoint's messages,
    calls and events keep their order if they go to callbacks, or to one queue. A shard may still be
    inside a callback that was replaced, so keep its context until the runtime is freed. */
weft_status weft_on_message(weft_runtime* runtime, uint16_t id, weft_target target);
weft_status weft_on_call(weft_runtime* runtime, uint16_t id, weft_target target);
weft_status weft_on_event(weft_runtime* runtime, weft_target target);

/** Runs on a shard before any delivery, and refuses the peer with false. NULL accepts all. */
typedef bool (*weft_accept_callback)(void* context, weft_endpoint* peer);
weft_status weft_on_accept(weft_runtime* runtime, weft_accept_callback callback, void* context);

/** Enough for any address that weft_listen gives. */
enum { WEFT_ADDRESS_BYTES = 80 };

/** Accepts peers at "host:port"; port 0 picks a free one. Unless it is NULL, `bound` gets the
    address, and `capacity` has to be at least WEFT_ADDRESS_BYTES. */
weft_status weft_listen(weft_runtime* runtime, const char* address, char* bound, size_t capacity);
weft_status weft_stop_listening(weft_runtime* runtime, const char* bound);

/** The endpoint is usable at once, and dials behind the scenes until the peer answers. */
weft_status weft_connect(weft_runtime* runtime, const char* address, const weft_option* options,
                         weft_endpoint** endpoint);

/* For WEFT_HOST_TURNED and WEFT_HOST_FIRST. */

/** Turns a shard until there was work or the time is up. With 0, once. `worked` may be NULL. */
weft_status weft_shard_turn(weft_runtime* runtime, size_t shard, uint64_t timeout_ns, bool* worked);
weft_status weft_shard_descriptor(weft_runtime* runtime, size_t shard, int* descriptor);

/** Call it last before sleeping on the descriptor. WEFT_E_BUSY means: turn, and ask again. */
weft_status weft_shard_arm(weft_runtime* runtime, size_t shard);

/* ---- Endpoints ---- */

/** Another handle to the same endpoint, as for keeping an entry's. */
weft_status weft_endpoint_copy(const weft_endpoint* endpoint, weft_endpoint** copy);

/** For a handle from weft_connect or weft_endpoint_copy. The last of a dialled endpoint closes it.
 */
weft_status weft_endpoint_free(weft_endpoint* endpoint);

/** False if either is not an endpoint. */
bool weft_endpoint_equal(const weft_endpoint* left, const weft_endpoint* right);

/** Refuses new work, delivers what both sides have sent, and after the time-out ends without the
    peer. The completion is a success, and comes after the last event. */
weft_status weft_endpoint_close(weft_endpoint* endpoint, uint64_t timeout_ns, weft_target done);

/** Accepts new work again after WEFT_EVENT_RESET. */
weft_status weft_endpoint_acknowledge_reset(weft_endpoint* endpoint);

/** Holds back all of the peer's operations, or lets them go on. */
weft_status weft_endpoint_pause(weft_endpoint* endpoint, bool paused);

/** Gives up the link as if it had broken. The session resumes on a new one. */
weft_status weft_endpoint_drop_link(weft_endpoint* endpoint);

/** A value of the host's, which all handles share. NULL at first. */
weft_status weft_endpoint_set_context(weft_endpoint* endpoint, void* context);
weft_status weft_endpoint_context(const weft_endpoint* endpoint, void** context);

enum {
  /* Numbers. */
  WEFT_INFO_SESSION_ID = 1,
  WEFT_INFO_RECONNECTS = 2,
  WEFT_INFO_AUTHENTICATED = 3,
  WEFT_INFO_ENCRYPTED = 4,
  WEFT_INFO_SEND_BACKLOG_BYTES = 5,
  WEFT_INFO_RECEIVE_BACKLOG_BYTES = 6,
  WEFT_INFO_SHARD = 7,

  /* Texts. */
  WEFT_INFO_STATUS = 100,    /**< "connecting", "connected", "degraded", "draining" or "closed". */
  WEFT_INFO_TRANSPORT = 101, /**< "shm", "verbs", "ud" or "tcp"; at first "none". */
  WEFT_INFO_PEER_NAME = 102, /**< The peer's own words: escape them before printing. */
  WEFT_INFO_PEER_ADDRESS = 103,
  WEFT_INFO_LAST_ERROR = 104 /**< Why the last link, dial or session failed; or "". */
};

weft_status weft_endpoint_number(const weft_endpoint* endpoint, uint32_t what, uint64_t* number);

/** Says WEFT_E_TRUNCATED if `text` got only the beginning. It always ends with a NUL. */
weft_status weft_endpoint_text(const weft_endpoint* endpoint, uint32_t what, char* text,
                               size_t capacity);

/* ---- Operations ----

   One that is accepted completes exactly once, and never inside the call that started it. Leave its
   buffer alone until then; less than WEFT_LARGE_BYTES to send has been copied when the call
   returns. With no room it says WEFT_E_WOULD_BLOCK, unless its target is the caller. */

enum { WEFT_LARGE_BYTES = 65536 };

/** For the peer's weft_on_message. It has succeeded once the callback has run, or the queue has the
    entry. With weft_to_nobody, it is copied whatever its size. */
weft_status weft_send(weft_endpoint* endpoint, uint16_t id, const void* bytes, size_t size,
                      const weft_option* options, weft_target done);

/** For the peer's weft_on_call. The completion has the reply. */
weft_status weft_call(weft_endpoint* endpoint, uint16_t id, const void* bytes, size_t size,
                      const weft_option* options, weft_target done);

/** Answer a call, once. The bytes are copied. */
weft_status weft_reply(weft_entry* call, const void* bytes, size_t size);
/** The caller gets WEFT_E_REMOTE_ERROR, with this status and up to 4 KiB of this text. */
weft_status weft_fail(weft_entry* call, int32_t application_status, const char* text);

/** `value` gets NULL if the call has no such key. It does not end with a NUL. */
weft_status weft_call_metadata(const weft_entry* call, const char* key, const char** value,
                               size_t* size);

/** Of the caller's time-out: WEFT_FOREVER without one, and 0 once the caller has given up. */
weft_status weft_call_time_left(const weft_entry* call, uint64_t* time_left_ns);

/** For the peer's weft_receive without a pattern, and with one. */
weft_status weft_post(weft_endpoint* endpoint, const void* bytes, size_t size,
                      const weft_option* options, weft_target done);
weft_status weft_send_tagged(weft_endpoint* endpoint, uint64_t tag, const void* bytes, size_t size,
                             const weft_option* options, weft_target done);

/** Matches the tags that equal `tag` in all the bits that are not set in `ignore`. */
typedef struct weft_tag_pattern {
  uint64_t tag;
  uint64_t ignore;
} weft_tag_pattern;

/** Takes the next message of `source`, or with NULL of any peer. `pattern` is NULL for an untagged
    message. */
weft_status weft_receive(weft_runtime* runtime, weft_endpoint* source,
                         const weft_tag_pattern* pattern, void* buffer, size_t capacity,
                         const weft_option* options, weft_target done);

/** Describes the message that weft_receive would get now, or gives NULL. The host frees `found`. */
weft_status weft_probe(weft_runtime* runtime, weft_endpoint* source,
                       const weft_tag_pattern* pattern, weft_entry** found);

/** The same, and no other receive can get the message. Freeing it unreceived discards it. */
weft_status weft_claim(weft_runtime* runtime, weft_endpoint* source,
                       const weft_tag_pattern* pattern, weft_entry** found);
weft_status weft_receive_claimed(weft_entry* claim, void* buffer, size_t capacity,
                                 const weft_option* options, weft_target done);

/** Completes when all earlier operations have, except receives. */
weft_status weft_flush(weft_endpoint* endpoint, const weft_option* options, weft_target done);

/** Completes when an operation that said WEFT_E_WOULD_BLOCK for its endpoint is worth trying again.
 */
weft_status weft_when_writable(weft_endpoint* endpoint, const weft_option* options,
                               weft_target done);

/* ---- Regions and grants ---- */

/** Bits of what may be done with a region. */
enum {
  WEFT_ACCESS_LOCAL = 1, /**< weft may write to it for the host's own receives and gets. */
  WEFT_ACCESS_REMOTE_READ = 2,
  WEFT_ACCESS_REMOTE_WRITE = 4,
  WEFT_ACCESS_ATOMIC = 8,
  WEFT_ACCESS_ALL = 15
};

/** Names a region or a grant to a peer. Send it as it is: it is what C++ and Python call packed. */
typedef struct weft_descriptor {
  uint8_t packed[48];
} weft_descriptor;

weft_status weft_descriptor_length(const weft_descriptor* descriptor, uint64_t* length);

/** Keep the memory mapped until the region is freed, and if peers may access it, revoked. */
weft_status weft_region_register(weft_runtime* runtime, void* bytes, size_t size, uint32_t access,
                                 const weft_option* options, weft_region** region);

/** Zeroed shared memory, which a peer on this host can read in place. It lasts until it is freed.
 */
weft_status weft_region_allocate(weft_runtime* runtime, size_t size, uint32_t access,
                                 const weft_option* options, weft_region** region);
weft_status weft_region_free(weft_region* region);
weft_status weft_region_bytes(const weft_region* region, void** bytes, size_t* size);
weft_status weft_region_descriptor(const weft_region* region, weft_descriptor* descriptor);

/** Once this completes, no peer reads or writes the region. */
weft_status weft_region_revoke(weft_region* region, weft_target done);

typedef struct weft_range {
  size_t offset;
  size_t length;
} weft_range;

/** Lets one peer at some ranges, which it sees end to end, as a region of their own. */
weft_status weft_grant_new(weft_region* region, weft_endpoint* holder, const weft_range* ranges,
                           size_t count, uint32_t access, const weft_option* options,
                           weft_grant** grant);
/** Revokes it too, without telling when that is done. */
weft_status weft_grant_free(weft_grant* grant);
weft_status weft_grant_descriptor(const weft_grant* grant, weft_descriptor* descriptor);
weft_status weft_grant_revoke(weft_grant* grant, weft_target done);

/** As weft_send, from an allocated region that a peer on this host reads in place. It completes
   when the peer is done with the bytes. */
weft_status weft_lend(weft_endpoint* endpoint, uint16_t id, weft_region* region, size_t offset,
                      size_t size, const weft_option* options, weft_target done);

/* ---- Remote access. Offsets count from the start of the region or grant. ---- */

weft_status weft_put(weft_endpoint* endpoint, const void* bytes, size_t size,
                     const weft_descriptor* region, uint64_t offset, const weft_option* options,
                     weft_target done);
weft_status weft_get(weft_endpoint* endpoint, void* buffer, size_t size,
                     const weft_descriptor* region, uint64_t offset, const weft_option* options,
                     weft_target done);

enum {
  WEFT_ATOMIC_ADD = 0,
  WEFT_ATOMIC_AND = 1,
  WEFT_ATOMIC_OR = 2,
  WEFT_ATOMIC_XOR = 3,
  WEFT_ATOMIC_MIN = 4,
  WEFT_ATOMIC_MAX = 5,
  WEFT_ATOMIC_SWAP = 6
};

enum { WEFT_UINT32 = 0, WEFT_UINT64 = 1, WEFT_INT32 = 2, WEFT_INT64 = 3 };

/** Each is applied exactly once, and its completion has the value that it found. An operand is
    converted to `type` as a cast would. */
weft_status weft_atomic(weft_endpoint* endpoint, uint32_t op, uint32_t type,
                        const weft_descriptor* region, uint64_t offset, uint64_t operand,
                        const weft_option* options, weft_target done);
weft_status weft_compare_swap(weft_endpoint* endpoint, uint32_t type, const weft_descriptor* region,
                              uint64_t offset, uint64_t expected, uint64_t desired,
                              const weft_option* options, weft_target done);

/** One range of a transfer. */
typedef struct weft_part {
  void* local;
  size_t size;
  const weft_descriptor* region;
  uint64_t offset;
} weft_part;

enum { WEFT_TRANSFER_PUT = 0, WEFT_TRANSFER_GET = 1 };

/** Prepares up to 1,500,000 ranges, to run any number of times. The list need not outlast the call,
    and the local memory has to be there whenever the transfer runs. */
weft_status weft_transfer_new(uint32_t direction, const weft_part* parts, size_t count,
                              weft_transfer** transfer);
weft_status weft_transfer_free(weft_transfer* transfer);
weft_status weft_transfer_run(weft_endpoint* endpoint, const weft_transfer* transfer,
                              const weft_option* options, weft_target done);

/** The same, and once all of it has landed, the peer gets a small message. */
weft_status weft_transfer_run_and_notify(weft_endpoint* endpoint, const weft_transfer* transfer,
                                         uint16_t id, const void* bytes, size_t size,
                                         const weft_option* options, weft_target done);

#ifdef __cplusplus
}
#endif

#endif
