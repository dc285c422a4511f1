weft_test_program(api
  SOURCES
    awaited_order_test.cpp
    connection_table_test.cpp
    endpoint_test.cpp
    flood_test.cpp
    flow_control_test.cpp
    host_actor_system_test.cpp
    large_message_test.cpp
    lock_census_test.cpp
    many_to_one_test.cpp
    resilience_test.cpp
    runtime_test.cpp
    shard_test.cpp
    threading_test.cpp
  LIBRARIES weft_strict_verbs CAF::core)
set_source_files_properties(host_actor_system_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# For the census of locks: the C library's, and biased_mutex's lock_slowly, try_lock_slowly and
# allow_favourites.
foreach(call IN ITEMS pthread_mutex_lock pthread_mutex_trylock pthread_rwlock_rdlock
    pthread_rwlock_wrlock _ZN4weft6detail12biased_mutex11lock_slowlyEv
    _ZN4weft6detail12biased_mutex15try_lock_slowlyEv _ZN4weft6detail12biased_mutex16allow_favouritesEv)
  target_link_options(test_api PRIVATE LINKER:--wrap=${call})
endforeach()

set(each_transport TRANSPORTS shm tcp verbs)
weft_suite(api many_to_one LABELS api many-to-one ${each_transport} ud)
weft_suite(api connection_table LABELS api connection-table ${each_transport} ud)
foreach(suite IN ITEMS endpoints flow_control large_messages resilience shards sizes sleeping)
  weft_suite(api ${suite} LABELS api ${each_transport})
endforeach()
foreach(suite IN ITEMS awaited_order floods lock_census threads)
  weft_suite(api ${suite} LABELS api TRANSPORTS shm tcp)
endforeach()
weft_suite(api setting_up LABELS api)
weft_suite(api host_actor_system LABELS api)
