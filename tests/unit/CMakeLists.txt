weft_test_program(unit
  SOURCES
    actor_loss_test.cpp
    actor_state_test.cpp
    biased_mutex_test.cpp
    bytes_test.cpp
    connection_table_test.cpp
    datagram_stream_test.cpp
    feature_test.cpp
    frame_log_test.cpp
    handshake_steps_test.cpp
    handshake_test.cpp
    bulk_sender_test.cpp
    mailbox_test.cpp
    rollback_test.cpp
    scattered_test.cpp
    session_lifecycle_test.cpp
    session_test.cpp
    spin_policy_test.cpp
    streaming_test.cpp
    supervisor_test.cpp
    timing_test.cpp
    tls_session_test.cpp
    turn_budget_test.cpp
  LIBRARIES weft_api weft_strict_verbs)

foreach(suite IN ITEMS biased_mutexes copies datagram_streams features frame_logs handshake_steps
    handshakes bulk_senders lifecycles mailboxes scattered_bytes sessions spinning streaming
    supervisors timing tls_sessions turn_budgets)
  weft_suite(unit ${suite} LABELS unit)
endforeach()
weft_suite(unit connection_ids LABELS unit connection-table)
weft_suite(unit actor_loss LABELS unit TRANSPORTS shm tcp verbs)
weft_suite(unit actor_state LABELS unit TRANSPORTS shm tcp verbs)
weft_suite(unit rollback LABELS unit TRANSPORTS shm tcp verbs)
