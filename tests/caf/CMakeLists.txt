weft_test_program(caf
  SOURCES
    actor_handle_test.cpp
    middleman_test.cpp
    scenario_test.cpp
    supervisor_test.cpp
  LIBRARIES weft_api weft_caf_binding weft_services weft_caf_with_io)
# CAF's templates take long to optimise, and these tests mostly wait.
target_compile_options(test_caf PRIVATE $<$<CONFIG:Release>:-O0>)
# To spawn a function with no argument, CAF 0.17 dereferences a null pointer to an empty tuple.
target_compile_options(test_caf PRIVATE -U_GLIBCXX_ASSERTIONS)

foreach(suite IN ITEMS remote_actors scenario)
  weft_suite(caf ${suite} LABELS caf TRANSPORTS shm tcp)
endforeach()
foreach(suite IN ITEMS actor_handles supervisors)
  weft_suite(caf ${suite} LABELS caf)
endforeach()
