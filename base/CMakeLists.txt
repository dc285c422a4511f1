weft_layer(base
  address.cpp
  assert.cpp
  biased_mutex.cpp
  bytes.cpp
  error.cpp
  exhaustion.cpp
  failure.cpp
  fork.cpp
  slow_call.cpp
  small_file.cpp
  text.cpp
  thread.cpp
  transport.cpp)
target_link_libraries(weft_base PUBLIC Boost::headers fmt::fmt Threads::Threads)
target_compile_definitions(weft_base PUBLIC $<$<BOOL:${WEFT_CHECK_INVARIANTS}>:WEFT_CHECK_INVARIANTS>)
