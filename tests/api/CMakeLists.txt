find_package(CAF REQUIRED COMPONENTS core)

weft_test_program(api
  SOURCES
    connection_table_test.cpp
    endpoint_test.cpp
    flow_control_test.cpp
    host_actor_system_test.cpp
    large_message_test.cpp
    many_to_one_test.cpp
    resilience_test.cpp
    runtime_test.cpp
    shard_test.cpp
  LIBRARIES CAF::core)

# weft_api_suite(<suite> ...): one Boost.Test suite of test_api, with the options of weft_test.
function(weft_api_suite suite)
  weft_test(api.${suite} COMMAND test_api --run_test=${suite} ${ARGN})
endfunction()

set(each_transport TRANSPORTS shm tcp verbs)
weft_api_suite(many_to_one LABELS api many-to-one ${each_transport})
weft_api_suite(connection_table LABELS api connection-table ${each_transport})
foreach(suite IN ITEMS endpoints flow_control large_messages resilience shards sizes sleeping)
  weft_api_suite(${suite} LABELS api ${each_transport})
endforeach()
weft_api_suite(setting_up LABELS api)
weft_api_suite(host_actor_system LABELS api)
