# The command over the verbs shim, which the tests run in its place when WEFT_TEST_CARD is set.
add_executable(weft_as_card $<TARGET_OBJECTS:weft_cli>)
set_target_properties(weft_as_card PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(weft_as_card PRIVATE weft_strict_verbs fmt::fmt)

set(environment "WEFT_CARD_PROGRAM=$<TARGET_FILE:weft_as_card>"
  "WEFT_PROGRAM=$<TARGET_FILE:weft_cli>" "WEFT_BUILD=${PROJECT_BINARY_DIR}" "WEFT_CMAKE=${CMAKE_COMMAND}")
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  list(APPEND environment WEFT_SANITIZED=1)
endif()

# weft_cli_test(<name> ...): the cases in <name>_test.py, with the options of weft_test.
function(weft_cli_test name)
  weft_test(cli.${name}
    COMMAND env ${environment} "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py"
    ${ARGN})
endfunction()

weft_cli_test(usage LABELS cli)
weft_cli_test(stream LABELS cli)
weft_cli_test(transfer LABELS cli TRANSPORTS shm tcp verbs)
weft_cli_test(bench LABELS cli TRANSPORTS shm tcp verbs)
weft_cli_test(check LABELS cli TRANSPORTS shm tcp verbs)
weft_cli_test(killed_peer LABELS cli stress TRANSPORTS shm tcp verbs)
weft_cli_test(admission LABELS cli security TRANSPORTS shm tcp verbs ud)
weft_cli_test(hostile LABELS cli security)
weft_cli_test(broken_link LABELS cli stress)

# These change devices and addresses, and so run only in a guest of their own.
weft_cli_test(devices LABELS cli rdma wired)
weft_cli_test(fabric LABELS cli rdma wired)
