# Each example checks its own results, so it is a test too.
foreach(name IN ITEMS actor_service epoll_service key_value_cache)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE weft::weft Threads::Threads)
  weft_warnings(example_${name})
  weft_test(examples.${name} COMMAND example_${name} LABELS examples)
endforeach()

target_link_libraries(example_actor_service PRIVATE weft::caf)
