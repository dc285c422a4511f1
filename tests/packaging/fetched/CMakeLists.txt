# A host that fetches weft. The test copies it out of the checkout, and adds the sources.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)
enable_testing()

include(FetchContent)
FetchContent_Declare(weft GIT_REPOSITORY "${WEFT_URL}" GIT_TAG main)
FetchContent_MakeAvailable(weft)

foreach(setting IN ITEMS BUILD_SHARED_LIBS CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD
    CMAKE_INSTALL_LIBDIR CMAKE_MODULE_PATH CMAKE_POSITION_INDEPENDENT_CODE CPACK_GENERATOR)
  if(${setting})
    message(FATAL_ERROR "weft set the host's ${setting}")
  endif()
endforeach()

add_executable(host main.cpp)
target_link_libraries(host PRIVATE weft::weft)

# These must not compile.
foreach(header IN ITEMS actors/actor_tree.hpp api/runtime_core.hpp base/bytes.hpp
    runtime/shard/event_loop.hpp)
  string(REGEX MATCH "^[a-z]+" layer "${header}")
  file(WRITE "${PROJECT_BINARY_DIR}/${layer}.cpp" "#include <${header}>\n")
  add_library(includes_${layer} OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/${layer}.cpp")
  target_link_libraries(includes_${layer} PRIVATE weft::weft)
endforeach()
