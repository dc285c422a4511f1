cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES CXX)

option(WEFT_BUILD_TESTS "Build the test suites" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_FUZZERS "Build the libFuzzer targets; see the preset fuzz" OFF)
option(WEFT_AMALGAMATE "Compile each layer as one unit: faster code, but slower rebuilds" ON)
option(WEFT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

include(GNUInstallDirs)
include(WeftLayers)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)

# The public headers. Every layer may use their value types.
add_library(weft_headers INTERFACE)
target_include_directories(weft_headers INTERFACE include)
target_link_libraries(weft_headers INTERFACE tl::expected)
target_compile_features(weft_headers INTERFACE cxx_std_20)

add_subdirectory(base)
add_subdirectory(metrics)
add_subdirectory(memreg)
add_subdirectory(transport)
add_subdirectory(actors)

# What a host links: the public headers, and the code without its private headers.
add_library(weft INTERFACE)
target_link_libraries(weft INTERFACE weft_headers $<LINK_ONLY:weft_actors>)
add_library(weft::weft ALIAS weft)

add_subdirectory(cli)

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(WEFT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
