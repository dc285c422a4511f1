weft_test_program(unit
  SOURCES
    actor_loss_test.cpp
    bytes_test.cpp
    connection_table_test.cpp
    datagram_stream_test.cpp
    frame_log_test.cpp
    handshake_test.cpp
    bulk_sender_test.cpp
    rollback_test.cpp
    session_test.cpp
    spin_policy_test.cpp
    supervisor_test.cpp
    timing_test.cpp
    tls_session_test.cpp
  LIBRARIES weft_api)

foreach(suite IN ITEMS copies datagram_streams frame_logs handshakes lenders sessions
    spinning supervisors timing tls_sessions)
  weft_suite(unit ${suite} LABELS unit)
endforeach()
weft_suite(unit connection_ids LABELS unit connection-table)
weft_suite(unit actor_loss LABELS unit TRANSPORTS shm tcp verbs)
weft_suite(unit rollback LABELS unit TRANSPORTS shm tcp verbs)
