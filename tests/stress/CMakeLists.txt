add_executable(stress_peer peer_main.cpp)
target_link_libraries(stress_peer PRIVATE weft_strict_verbs)
weft_warnings(stress_peer)

weft_test_program(stress
  SOURCES closing_test.cpp counter_test.cpp frozen_target_test.cpp network_test.cpp peers_test.cpp
    process.cpp proxy.cpp service_outage_test.cpp soak_test.cpp
  LIBRARIES weft_strict_verbs)
add_dependencies(test_stress stress_peer)

foreach(suite IN ITEMS closing peers shared_counter)
  weft_test(stress.${suite} COMMAND test_stress --run_test=${suite}
    LABELS stress TRANSPORTS shm tcp verbs)
endforeach()
weft_suite(stress soak LABELS stress services TRANSPORTS shm tcp)
weft_suite(stress service_outages LABELS stress services TRANSPORTS shm tcp)
weft_suite(stress proxied_services LABELS stress services TRANSPORTS tcp)
weft_suite(stress frozen_target LABELS stress rdma TRANSPORTS shm verbs)
weft_suite(stress lost_holder LABELS stress TRANSPORTS shm)
weft_test(stress.proxied COMMAND test_stress --run_test=proxied LABELS stress TRANSPORTS tcp)
weft_test(stress.partitions
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/with-namespaces" $<TARGET_FILE:test_stress>
    --run_test=partitions
  LABELS stress TRANSPORTS tcp)
