# What a host links: the layers' objects and the public headers, without the private headers.

function(weft_library target kind)
  get_property(objects GLOBAL PROPERTY WEFT_OBJECTS)
  add_library(${target} ${kind} ${objects})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME weft LINKER_LANGUAGE CXX)
  # A library that is added here belongs in weft.pc.in and weft-config.cmake.in too.
  target_link_libraries(${target} PUBLIC weft_headers PRIVATE
    CAF::core fmt::fmt IBVerbs::ibverbs OpenSSL::SSL prometheus-cpp::pull Threads::Threads
    tomlplusplus::tomlplusplus)
endfunction()

# In a build tree, weft::weft is the static library. Once installed, it is the shared one.
weft_library(weft_static STATIC)
add_library(weft::weft ALIAS weft_static)
add_library(weft::weft_static ALIAS weft_static)

# The CAF that weft was built with, for a host that includes <weft/actors.hpp>.
add_library(weft_caf INTERFACE)
target_link_libraries(weft_caf INTERFACE CAF::core)
add_library(weft::caf ALIAS weft_caf)

if(WEFT_INSTALL)
  set(exports "${CMAKE_CURRENT_LIST_DIR}/exports.map")
  weft_library(weft_shared SHARED)
  set_target_properties(weft_shared PROPERTIES
    VERSION ${WEFT_SOVERSION}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
    SOVERSION ${WEFT_SOVERSION} LINK_DEPENDS "${exports}")
  # It cannot be unloaded, since CAF's table of types points into it.
  target_link_options(weft_shared PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(weft_shared PRIVATE LINKER:--no-undefined)
  endif()
endif()
