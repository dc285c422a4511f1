weft_layer(api
  actors.cpp
  buffer.cpp
  call.cpp
  claimed_message.cpp
  completion_queue.cpp
  config/keys.cpp
  config/sources.cpp
  domain.cpp
  endpoint.cpp
  endpoint_operations.cpp
  event.cpp
  message.cpp
  metadata.cpp
  nic.cpp
  region.cpp
  runtime.cpp
  runtime_core.cpp
  shard.cpp
  status.cpp
  transfer.cpp
  unmap_queue.cpp)
set_source_files_properties(actors.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(weft_api PUBLIC weft_actors PRIVATE CAF::core tomlplusplus::tomlplusplus)
