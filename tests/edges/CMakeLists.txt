add_executable(edges_host host_main.cpp)
target_link_libraries(edges_host PRIVATE weft::weft OpenSSL::Crypto Threads::Threads)
target_include_directories(edges_host PRIVATE ..)
target_compile_options(edges_host PRIVATE $<$<CONFIG:Release>:-O0>)
weft_warnings(edges_host)

weft_test_program(edges
  SOURCES
    admission_test.cpp
    budget_test.cpp
    buffer_test.cpp
    exhaustion_test.cpp
    lifetime_test.cpp
    name_test.cpp
    reset_test.cpp
    slow_path_test.cpp
  LIBRARIES weft_api weft_strict_verbs)
target_link_options(test_edges PRIVATE LINKER:--wrap=getaddrinfo)
target_compile_definitions(test_edges PRIVATE WEFT_EDGES_HOST="$<TARGET_FILE:edges_host>")
add_dependencies(test_edges edges_host)

foreach(suite IN ITEMS admission names slow_paths)
  weft_suite(edges ${suite} LABELS edges)
endforeach()
foreach(suite IN ITEMS budgets lifetimes resets)
  weft_suite(edges ${suite} LABELS edges TRANSPORTS shm tcp)
endforeach()
weft_suite(edges buffers LABELS edges TRANSPORTS shm tcp verbs)

# Each of these changes its process's limits.
weft_suite(edges no_descriptors LABELS edges TRANSPORTS shm tcp)
weft_suite(edges no_threads LABELS edges)
weft_suite(edges many_mappings LABELS edges)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # A sanitizer aborts when it is refused memory itself.
  weft_suite(edges no_memory LABELS edges TRANSPORTS shm tcp)
endif()
