weft_test_program(libfabric
  SOURCES access_test.cpp failure_test.cpp info_test.cpp message_test.cpp queue_test.cpp rig.cpp
  LIBRARIES Libfabric::fabric)
add_dependencies(test_libfabric weft_libfabric)
target_compile_definitions(test_libfabric PRIVATE
  WEFT_PROVIDER_FOLDER="$<TARGET_FILE_DIR:weft_libfabric>")

weft_suite(libfabric info LABELS libfabric)
weft_suite(libfabric queues LABELS libfabric TRANSPORTS shm)
weft_suite(libfabric messages LABELS libfabric TRANSPORTS shm tcp)
weft_suite(libfabric remote_access LABELS libfabric TRANSPORTS shm tcp verbs)
weft_suite(libfabric failures LABELS libfabric TRANSPORTS tcp)

# Debian's programs cannot load a sanitized provider.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(python env "WEFT_PROGRAM=$<TARGET_FILE:weft_cli>" "WEFT_BUILD=${PROJECT_BINARY_DIR}"
  "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/examples/mpi" "${WEFT_PYTHON}" -B)

# mpirun listens on every interface, so it gets a network namespace of its own.
weft_test(libfabric.mpi LABELS libfabric stress TRANSPORTS shm tcp TIMEOUT 900
  COMMAND "${PROJECT_SOURCE_DIR}/tests/stress/with-namespaces" ${python}
    "${CMAKE_CURRENT_SOURCE_DIR}/mpi_test.py")
set_tests_properties(libfabric.mpi.shm libfabric.mpi.tcp PROPERTIES RESOURCE_LOCK mpi)
weft_test(libfabric.mpi_device LABELS libfabric rdma wired
  COMMAND ${python} "${CMAKE_CURRENT_SOURCE_DIR}/mpi_device_test.py")
