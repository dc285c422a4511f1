# The library greeter_messages, from greeter.proto, if protobuf is installed.
find_package(Protobuf QUIET)
if(NOT TARGET protobuf::protoc)
  return()
endif()

set(WEFT_GENERATED "${PROJECT_BINARY_DIR}/generated")
set(WEFT_PROTOC protobuf::protoc "-I${CMAKE_CURRENT_LIST_DIR}" greeter.proto)
file(MAKE_DIRECTORY "${WEFT_GENERATED}")
add_custom_command(OUTPUT "${WEFT_GENERATED}/greeter.pb.cc" "${WEFT_GENERATED}/greeter.pb.h"
  COMMAND ${WEFT_PROTOC} "--cpp_out=${WEFT_GENERATED}"
  DEPENDS "${CMAKE_CURRENT_LIST_DIR}/greeter.proto")
add_library(greeter_messages STATIC "${WEFT_GENERATED}/greeter.pb.cc")
target_include_directories(greeter_messages SYSTEM PUBLIC "${WEFT_GENERATED}")
target_include_directories(greeter_messages INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
target_link_libraries(greeter_messages PUBLIC protobuf::libprotobuf)
set_target_properties(greeter_messages PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # It is not linted.
