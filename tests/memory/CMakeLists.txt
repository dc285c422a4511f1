weft_test_program(memory
  SOURCES
    cache_test.cpp
    hosts_test.cpp
    nic_pool_test.cpp
    notifier_test.cpp
    region_table_test.cpp
    region_test.cpp
    stale_data_test.cpp
  LIBRARIES weft_api weft_strict_verbs)
target_compile_definitions(test_memory PRIVATE WEFT_PROGRAM="$<TARGET_FILE:weft_cli>")
add_dependencies(test_memory weft_cli)

set(each_transport TRANSPORTS shm tcp verbs)
weft_suite(memory notifier_queues LABELS memory notifier)
weft_suite(memory nic_pools LABELS memory nic-pool ${each_transport})
weft_suite(memory regions LABELS memory ${each_transport})
weft_suite(memory region_tables LABELS memory)
weft_suite(memory cache LABELS memory)
weft_suite(memory stale_data LABELS memory TRANSPORTS verbs)
weft_suite(memory hosts LABELS memory ${each_transport})

# Each of these changes its process for good.
weft_suite(memory eager_trimming LABELS memory TRANSPORTS shm verbs)
weft_suite(memory tiny_memlock LABELS memory TRANSPORTS verbs)
weft_suite(memory small_memlock LABELS memory TRANSPORTS verbs)
weft_suite(memory exhausted_memlock LABELS memory TRANSPORTS verbs)
weft_suite(memory no_privileges LABELS memory notifier)
weft_suite(memory no_userfaultfd LABELS memory TRANSPORTS tcp verbs)
weft_suite(memory no_process_copies LABELS memory TRANSPORTS shm)

weft_test_program(allocation SOURCES allocation_test.cpp)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize") # A sanitizer has an allocator of its own.
  set_target_properties(test_allocation PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  weft_suite(allocation steady_state LABELS memory TRANSPORTS shm tcp)
endif()
