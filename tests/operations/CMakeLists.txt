weft_test_program(operations
  SOURCES
    atomic_test.cpp
    call_test.cpp
    completion_matrix_test.cpp
    completion_test.cpp
    gateway_test.cpp
    order_test.cpp
    receive_test.cpp
    remote_memory_test.cpp
  LIBRARIES weft_api weft_strict_verbs CAF::core)
set_source_files_properties(gateway_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(each_transport TRANSPORTS shm tcp verbs ud)
foreach(suite IN ITEMS atomics calls gateways receives remote_memory)
  weft_suite(operations ${suite} LABELS operations ${each_transport})
endforeach()
weft_suite(operations ordering LABELS operations TRANSPORTS shm tcp)
foreach(suite IN ITEMS completion_matrix completions)
  weft_suite(operations ${suite} LABELS operations completions ${each_transport})
endforeach()
