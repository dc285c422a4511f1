weft_test_program(services
  SOURCES
    asio_test.cpp
    call_metrics_test.cpp
    coroutine_test.cpp
    failing_fast_test.cpp
    group_test.cpp
    metadata_test.cpp
    pool_test.cpp
    stream_test.cpp
    typed_test.cpp
  LIBRARIES weft_api weft_services)
# Templates and coroutines take long to optimise, and these tests mostly wait.
target_compile_options(test_services PRIVATE $<$<CONFIG:Release>:-O0>)

foreach(suite IN ITEMS failing_fast groups pools streams typed)
  weft_suite(services ${suite} LABELS services TRANSPORTS shm tcp)
endforeach()
foreach(suite IN ITEMS asio call_metrics coroutines call_metadata)
  weft_suite(services ${suite} LABELS services)
endforeach()

# Boost 1.74's Asio has no cancellation slots, and Debian's standalone one has.
find_path(WEFT_STANDALONE_ASIO asio/cancellation_signal.hpp)
if(WEFT_STANDALONE_ASIO)
  # Asio 1.22 does not know that Clang 16 has coroutines.
  target_compile_definitions(test_services PRIVATE
    WEFT_STANDALONE_ASIO ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
endif()
