add_executable(c_test_node node.cpp)
target_link_libraries(c_test_node PRIVATE weft::weft)
weft_warnings(c_test_node)

# interface_test.py compiles this against the installed header. The target is for the linters.
add_library(weft_c_exchange OBJECT EXCLUDE_FROM_ALL exchange.c)
target_link_libraries(weft_c_exchange PRIVATE weft_headers)

if(NOT WEFT_INSTALL OR CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()
weft_test(c.interface LABELS c
  COMMAND env "WEFT_BUILD=${PROJECT_BINARY_DIR}" "WEFT_CMAKE=${CMAKE_COMMAND}"
    "WEFT_NODE=$<TARGET_FILE:c_test_node>" "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/packaging"
    "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/interface_test.py")
