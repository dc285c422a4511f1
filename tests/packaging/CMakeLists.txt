# release_test.py compiles this against installed headers. The target is for the linters.
add_library(weft_mixed_peer OBJECT EXCLUDE_FROM_ALL mixed_peer.cpp)
target_link_libraries(weft_mixed_peer PRIVATE weft::weft)
target_include_directories(weft_mixed_peer PRIVATE ..)

# A sanitized library would need sanitized hosts, and is not what anybody installs.
if(NOT WEFT_INSTALL OR NOT PROJECT_IS_TOP_LEVEL OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(environment
  "WEFT_BUILD=${PROJECT_BINARY_DIR}" "WEFT_VERSION=${PROJECT_VERSION}" "WEFT_SOVERSION=${WEFT_SOVERSION}"
  "WEFT_SHARED=$<TARGET_FILE:weft_shared>" "WEFT_STATIC=$<TARGET_FILE:weft_static>"
  "WEFT_CMAKE=${CMAKE_COMMAND}" "WEFT_CPACK=${CMAKE_CPACK_COMMAND}" "CXX=${CMAKE_CXX_COMPILER}"
  "WEFT_CAF_DIR=$<$<BOOL:${CAF_DIR}>:${CAF_DIR}>"
  "WEFT_CAF_HEADERS=$<JOIN:$<TARGET_PROPERTY:CAF::core,INTERFACE_INCLUDE_DIRECTORIES>,:>")

foreach(name IN ITEMS caf_check exports deb fetch_content release)
  weft_test(packaging.${name} LABELS packaging TIMEOUT 600
    COMMAND env ${environment} "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py")
endforeach()
