weft_layer(actors
  acceptor_actor.cpp
  actor_tree.cpp
  core/caf_system.cpp
  endpoint/accept_attempt.cpp
  endpoint/attempt.cpp
  endpoint/connector.cpp
  endpoint/dial_attempt.cpp
  endpoint/endpoint_actor.cpp
  monitor_actor.cpp
  nic_actor.cpp
  supervision/supervisor.cpp
  supervision/tree.cpp)
set_source_files_properties(core/caf_system.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(weft_actors PUBLIC weft_runtime PRIVATE CAF::core)
