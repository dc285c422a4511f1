# The interpreter is not instrumented, so ThreadSanitizer would not see the order that its lock gives.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()

set(environment "WEFT_BUILD=${PROJECT_BINARY_DIR}" "WEFT_PROGRAM=$<TARGET_FILE:weft_cli>"
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/examples/mpi"
  PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OPENBLAS_NUM_THREADS=1)
set(is_sanitized FALSE)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set(is_sanitized TRUE)
  # The interpreter frees little at its exit, and has to have the sanitizer's functions from its start.
  list(APPEND environment "LD_PRELOAD=libasan.so.8 libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0
    PYTHONMALLOC=malloc)
endif()

function(weft_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "UNDER;TRANSPORTS")
  weft_test(python.${name} LABELS python TRANSPORTS ${arg_TRANSPORTS} TIMEOUT 600
    COMMAND ${arg_UNDER} env ${environment} "${Python_EXECUTABLE}" -m pytest -q -p no:cacheprovider
      "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py")
endfunction()

foreach(name IN ITEMS operations buffers asyncio)
  weft_python_test(${name} TRANSPORTS shm tcp)
endforeach()
weft_python_test(interpreter)
if(NOT is_sanitized)
  # Dask listens on every interface, and asks which one leads to the Internet.
  set(namespace UNDER "${PROJECT_SOURCE_DIR}/tests/stress/with-namespaces")
  weft_python_test(manual ${namespace})
  weft_python_test(dask_comms ${namespace} TRANSPORTS shm tcp)
  weft_python_test(dask_cluster ${namespace} TRANSPORTS shm tcp)
  weft_python_test(dask_hosts ${namespace})
endif()
