# What a host that uses CAF gets. It is part of the library, which needs CAF anyway.
weft_layer(caf_binding
  actor_handles.cpp
  envelope.cpp
  gateway.cpp
  hosted_actor.cpp
  middleman.cpp
  neighbour.cpp
  ports.cpp
  remote_actor.cpp
  routing_table.cpp
  standby_worker.cpp
  supervisor.cpp
  switchboard.cpp)
target_link_libraries(weft_caf_binding PRIVATE weft_api weft_services CAF::core)
