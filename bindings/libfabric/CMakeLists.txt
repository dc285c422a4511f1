# The libfabric provider. It is a host of weft like any other: it sees only the public headers.
add_library(weft_libfabric MODULE
  address_vector.cpp atomic_forms.cpp atomics.cpp completion_queue.cpp counter.cpp domain.cpp
  endpoint.cpp errors.cpp event_queue.cpp fabric.cpp hints.cpp info.cpp memory_regions.cpp
  messages.cpp object.cpp operation_group.cpp peer_table.cpp provider.cpp receive_line.cpp
  receives.cpp reporter.cpp rma.cpp sends.cpp settings.cpp socket_address.cpp transceiver.cpp
  waitable.cpp)
set_target_properties(weft_libfabric PROPERTIES
  OUTPUT_NAME weft-fi
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/libfabric"
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ${WEFT_AMALGAMATE} UNITY_BUILD_BATCH_SIZE 0
  INSTALL_RPATH "$ORIGIN/..")
target_compile_definitions(weft_libfabric PRIVATE
  WEFT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} WEFT_VERSION_MINOR=${PROJECT_VERSION_MINOR})
target_compile_options(weft_libfabric PRIVATE -fno-plt)
weft_warnings(weft_libfabric)
weft_tune(weft_libfabric)

# Without libfabric among its own dependencies, a provider does not load where a program has opened
# libfabric privately, as Open MPI does.
target_link_libraries(weft_libfabric PRIVATE
  weft_shared Libfabric::fabric Boost::headers fmt::fmt Threads::Threads)

# libfabric unloads its providers at exit, while the threads of an open endpoint are still running.
target_link_options(weft_libfabric PRIVATE LINKER:-z,nodelete
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
