cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "Messages and remote memory over shared memory, RDMA and TCP")

# Goes up when a program that was linked against the last release could break: docs/embedding.md.
set(WEFT_SOVERSION 1)

option(WEFT_BUILD_COMMAND "Build the weft command" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_TESTS "Build the test suites" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_FUZZERS "Build the libFuzzer targets; see the preset fuzz" OFF)
option(WEFT_INSTALL "Build the shared library, and add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_AMALGAMATE "Compile each layer as one unit: faster code, but slower rebuilds" ON)
option(WEFT_CHECK_INVARIANTS "Assert weft's own invariants at run time, as the tests do" OFF)
option(WEFT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(WEFT_FIRST_CAF_TYPE_ID 3000 CACHE STRING "The first of the 128 type ids that weft takes in CAF 1.x")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

include(CMakeDependentOption)
include(WeftLayers)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CAF 0.17 REQUIRED)
find_package(fmt REQUIRED)
find_package(IBVerbs REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus REQUIRED)

# The public headers. Every layer may use their value types.
configure_file(cmake/caf_build.hpp.in include/weft/caf_build.hpp @ONLY)
add_library(weft_headers INTERFACE)
target_include_directories(weft_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>")
target_link_libraries(weft_headers INTERFACE tl::expected)
target_compile_features(weft_headers INTERFACE cxx_std_20)

add_subdirectory(base)
add_subdirectory(metrics)
add_subdirectory(memreg)
add_subdirectory(transport)
add_subdirectory(runtime)
add_subdirectory(actors)
add_subdirectory(api)
add_subdirectory(services)
add_subdirectory(bindings/c)
add_subdirectory(bindings/caf)

include(WeftLibraries)

if(WEFT_BUILD_COMMAND OR WEFT_BUILD_TESTS)
  add_subdirectory(cli)
endif()

# The provider links the shared library. The core needs nothing of libfabric's.
find_package(Libfabric QUIET)
cmake_dependent_option(WEFT_BUILD_LIBFABRIC "Build the libfabric provider" ON
  "WEFT_INSTALL;Libfabric_FOUND" OFF)
if(WEFT_BUILD_LIBFABRIC)
  add_subdirectory(bindings/libfabric)
endif()

# The system's Python, unless Python_EXECUTABLE names another. pip names its own.
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 2.10 CONFIG REQUIRED)
elseif(WEFT_INSTALL)
  find_program(Python_EXECUTABLE python3 HINTS /usr/bin)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(Python_FOUND)
    find_package(pybind11 2.10 CONFIG QUIET)
  endif()
endif()
cmake_dependent_option(WEFT_BUILD_PYTHON "Build the Python package" ON "pybind11_FOUND" OFF)
if(WEFT_BUILD_PYTHON)
  add_subdirectory(bindings/python)
endif()

if(WEFT_INSTALL)
  include(WeftInstall)
  if(PROJECT_IS_TOP_LEVEL)
    include(WeftPackage)
  endif()
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  enable_language(C)
  include(examples/protobuf.cmake)
  include(tests/caf/caf_io.cmake)
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(WEFT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
