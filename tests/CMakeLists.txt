find_package(Boost 1.74 REQUIRED COMPONENTS unit_test_framework)
include(schedule.cmake)

# weft_test_program(<name> SOURCES ... LIBRARIES ...): a Boost.Test program, test_<name>.
function(weft_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE weft_test_support ${arg_LIBRARIES})
  target_compile_options(test_${name} PRIVATE $<$<CONFIG:Release>:-O1>) # More costs more than it saves.
  weft_warnings(test_${name})
endfunction()

# Applies schedule.cmake to one test.
function(weft_schedule test)
  foreach(pattern IN LISTS weft_full_only_tests)
    if(test MATCHES "^${pattern}$")
      set_property(TEST ${test} APPEND PROPERTY LABELS full)
    endif()
  endforeach()
  foreach(pattern IN LISTS weft_long_tests)
    if(test MATCHES "^${pattern}$")
      set_property(TEST ${test} PROPERTY COST 1000)
    endif()
  endforeach()
endfunction()

# weft_test(<name> COMMAND ... [LABELS ...] [TRANSPORTS ...] [TIMEOUT seconds])
#
# With TRANSPORTS there is one test <name>.<transport> for each, which finds its transport in
# WEFT_TEST_TRANSPORT and carries it as a label. Exit status 77 means skipped.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS;TRANSPORTS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  set(common SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT})
  if(NOT arg_TRANSPORTS)
    add_test(NAME ${name} COMMAND ${arg_COMMAND})
    set_tests_properties(${name} PROPERTIES ${common} LABELS "${arg_LABELS}")
    weft_schedule(${name})
  endif()
  foreach(transport IN LISTS arg_TRANSPORTS)
    add_test(NAME ${name}.${transport} COMMAND ${arg_COMMAND})
    set_tests_properties(${name}.${transport} PROPERTIES ${common}
      LABELS "${arg_LABELS};${transport}" ENVIRONMENT WEFT_TEST_TRANSPORT=${transport})
    weft_schedule(${name}.${transport})
  endforeach()
endfunction()

# weft_suite(<program> <suite> ...): one suite of test_<program>, with the options of weft_test.
function(weft_suite program suite)
  weft_test(${program}.${suite} COMMAND test_${program} --run_test=${suite} ${ARGN})
endfunction()

add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(api)
add_subdirectory(memory)
add_subdirectory(operations)
add_subdirectory(rdma)
add_subdirectory(security)
add_subdirectory(operating)
add_subdirectory(edges)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread") # Its threads never run together.
  add_subdirectory(sim)
endif()
add_subdirectory(stress)
add_subdirectory(cli)
add_subdirectory(deploy)
add_subdirectory(docs)
add_subdirectory(layers)
add_subdirectory(packaging)
add_subdirectory(bench EXCLUDE_FROM_ALL)
