# The C interface. It is part of the library, and yet sees only the public headers, as a host does.
weft_layer(c_binding
  boundary.cpp
  configuration.cpp
  endpoints.cpp
  entries.cpp
  messages.cpp
  options.cpp
  queues.cpp
  regions.cpp
  remote_access.cpp
  runtimes.cpp
  targets.cpp)
target_compile_definitions(weft_c_binding PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_c_binding PRIVATE fmt::fmt Threads::Threads)
