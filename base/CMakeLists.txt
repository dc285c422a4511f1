weft_layer(base
  address.cpp
  bytes.cpp
  error.cpp
  exhaustion.cpp
  failure.cpp
  fork.cpp
  small_file.cpp
  text.cpp
  thread.cpp
  transport.cpp)
target_link_libraries(weft_base PUBLIC Boost::headers fmt::fmt Threads::Threads)
