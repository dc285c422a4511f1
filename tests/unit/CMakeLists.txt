find_package(IBVerbs REQUIRED)

weft_test_program(unit
  SOURCES
    actor_loss_test.cpp
    connection_table_test.cpp
    frame_log_test.cpp
    handshake_test.cpp
    queue_pair_test.cpp
    rollback_test.cpp
    session_test.cpp
    supervisor_test.cpp
    timing_test.cpp
  LIBRARIES weft_actors IBVerbs::ibverbs)

# weft_unit_suite(<suite> ...): one Boost.Test suite of test_unit, with the options of weft_test.
function(weft_unit_suite suite)
  weft_test(unit.${suite} COMMAND test_unit --run_test=${suite} ${ARGN})
endfunction()

foreach(suite IN ITEMS frame_logs handshakes sessions supervisors timing)
  weft_unit_suite(${suite} LABELS unit)
endforeach()
weft_unit_suite(connection_ids LABELS unit connection-table)
weft_unit_suite(queue_pairs LABELS unit connection-table TRANSPORTS verbs)
weft_unit_suite(actor_loss LABELS unit TRANSPORTS shm tcp verbs)
weft_unit_suite(rollback LABELS unit TRANSPORTS shm tcp verbs)
