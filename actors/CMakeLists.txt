find_package(CAF REQUIRED)

weft_layer(actors
  acceptor_actor.cpp
  api.cpp
  caf_host.cpp
  directory.cpp
  domain_state.cpp
  event_loop.cpp
  nic_actor.cpp
  options_check.cpp
  roster.cpp
  runtime.cpp
  runtime_core.cpp
  endpoint/accept_attempt.cpp
  endpoint/attempt.cpp
  endpoint/connector.cpp
  endpoint/delivery.cpp
  endpoint/dial_attempt.cpp
  endpoint/endpoint.cpp
  endpoint/endpoint_actor.cpp
  endpoint/endpoint_state.cpp
  endpoint/intake.cpp
  endpoint/link_driver.cpp
  endpoint/submissions.cpp
  supervision/supervisor.cpp
  supervision/tree.cpp)
target_link_libraries(weft_actors PUBLIC weft_transport PRIVATE CAF::core)
