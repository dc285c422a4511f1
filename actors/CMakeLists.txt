find_package(CAF REQUIRED)
find_package(tomlplusplus REQUIRED)

weft_layer(actors
  acceptor_actor.cpp
  api.cpp
  caf_host.cpp
  directory.cpp
  domain_list.cpp
  domain_state.cpp
  event_loop.cpp
  gateway.cpp
  logger.cpp
  node_context.cpp
  options_check.cpp
  region.cpp
  roster.cpp
  runtime.cpp
  runtime_core.cpp
  status.cpp
  config/keys.cpp
  config/sources.cpp
  endpoint/accept_attempt.cpp
  endpoint/attempt.cpp
  endpoint/connector.cpp
  endpoint/delivery.cpp
  endpoint/dial_attempt.cpp
  endpoint/endpoint.cpp
  endpoint/endpoint_actor.cpp
  endpoint/endpoint_meter.cpp
  endpoint/endpoint_state.cpp
  endpoint/intake.cpp
  endpoint/link_driver.cpp
  endpoint/submissions.cpp
  nic/device_events.cpp
  nic/nic_actor.cpp
  nic/nic_pool.cpp
  nic/port_set.cpp
  operations/binding.cpp
  operations/call_desk.cpp
  operations/matcher.cpp
  operations/orders.cpp
  operations/region_access.cpp
  operations/send_path.cpp
  operations/start.cpp
  operations/target.cpp
  queues/completion_queue.cpp
  queues/counter_and_wait_set.cpp
  queues/inbox.cpp
  queues/notifier_queues.cpp
  queues/queue_actor.cpp
  queues/waitable.cpp
  supervision/supervisor.cpp
  supervision/tree.cpp)
set_source_files_properties(caf_host.cpp gateway.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(weft_actors PUBLIC weft_transport PRIVATE CAF::core tomlplusplus::tomlplusplus)
