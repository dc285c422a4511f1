# A host of an installed weft. The test copies it out of the checkout, and adds the sources.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)

find_package(weft 0.1 REQUIRED ${COMPONENTS})
if(CMAKE_MODULE_PATH)
  message(FATAL_ERROR "weft changed the host's module path")
endif()

add_executable(host main.cpp)
target_link_libraries(host PRIVATE ${LIBRARIES})
