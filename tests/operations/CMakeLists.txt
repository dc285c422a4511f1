weft_test_program(operations
  SOURCES
    atomic_test.cpp
    buffer_free_test.cpp
    buffer_list_test.cpp
    call_test.cpp
    claim_test.cpp
    completion_matrix_test.cpp
    completion_test.cpp
    deferral_test.cpp
    gateway_test.cpp
    list_grant_test.cpp
    loan_test.cpp
    mapped_get_test.cpp
    match_order_test.cpp
    order_test.cpp
    receive_test.cpp
    remote_memory_test.cpp
    subscription_test.cpp
    transfer_test.cpp
  LIBRARIES weft_api weft_caf_binding weft_strict_verbs CAF::core)
set_source_files_properties(gateway_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(each_transport TRANSPORTS shm tcp verbs ud)
foreach(suite IN ITEMS atomics buffer_lists calls claims deferral gateways list_grants loans receives
    remote_memory transfers)
  weft_suite(operations ${suite} LABELS operations ${each_transport})
endforeach()
foreach(suite IN ITEMS buffer_free match_order ordering subscriptions)
  weft_suite(operations ${suite} LABELS operations TRANSPORTS shm tcp)
endforeach()
weft_suite(operations mapped_gets LABELS operations TRANSPORTS shm)
weft_suite(operations loans_in_place LABELS operations TRANSPORTS shm)
foreach(suite IN ITEMS completion_matrix completions)
  weft_suite(operations ${suite} LABELS operations completions ${each_transport})
endforeach()
