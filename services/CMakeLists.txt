# It is part of the library, and yet sees only the public headers, as a host does.
weft_layer(services
  byte_stream.cpp
  group.cpp
  pool.cpp
  pool_calls.cpp
  pool_members.cpp
  stream_frames.cpp
  stream_state.cpp
  stream_table.cpp
  trace.cpp
  worker_pool.cpp)
target_link_libraries(weft_services PRIVATE fmt::fmt Threads::Threads)
