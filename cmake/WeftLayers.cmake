# Turns on the project's warnings for a target.
function(weft_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wnon-virtual-dtor -Woverloaded-virtual
    $<$<BOOL:${CMAKE_UNITY_BUILD}>:-Wno-subobject-linkage> # It takes included sources for headers.
    $<$<BOOL:${WEFT_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# For a target whose code is on the way of a message.
function(weft_tune target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    # GCC clears an operation's few hundred bytes with `rep stos`, which is slow to start.
    # It also joins neighbouring counters in one wide load, which waits for their narrow stores.
    target_compile_options(${target} PRIVATE
      "$<$<CONFIG:Release>:-mstringop-strategy=libcall;-fno-tree-slp-vectorize>")
  endif()
endfunction()

# Makes the current folder the library weft_<name>. Its headers are reached as "<name>/..." through
# a link in the build tree, so only targets that link the layer can include them.
function(weft_layer name)
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${name}" SYMBOLIC)
  add_library(weft_${name} STATIC ${ARGN})
  target_include_directories(weft_${name} PUBLIC "${root}")
  target_link_libraries(weft_${name} PUBLIC weft_headers)
  target_compile_options(weft_${name} PRIVATE
    -fno-semantic-interposition "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=.")
  set_target_properties(weft_${name} PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  set_property(GLOBAL APPEND PROPERTY WEFT_OBJECTS $<TARGET_OBJECTS:weft_${name}>)
  weft_tune(weft_${name})
  if(WEFT_AMALGAMATE)
    # A message crosses a dozen files, and this lets the compiler inline across them.
    set_target_properties(weft_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(weft_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    if(name MATCHES "^(transport|runtime|api)$")
      target_compile_options(weft_${name} PRIVATE
        $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:--param=max-inline-insns-auto=80>)
    endif()
  endif()
  weft_warnings(weft_${name})
endfunction()
