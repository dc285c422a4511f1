# The programs link the shared library, as a reader's would. A sanitizer adds nothing to them.
if(NOT TARGET weft_shared OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(include_folders "")
foreach(library IN ITEMS weft_headers tl::expected CAF::core prometheus-cpp::pull)
  list(APPEND include_folders "$<JOIN:$<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>,:>")
endforeach()
list(JOIN include_folders ":" include_folders)

weft_test(docs.snippets LABELS docs
  COMMAND env "CXX=${CMAKE_CXX_COMPILER}" "WEFT_INCLUDE_FOLDERS=${include_folders}"
    "WEFT_SHARED=$<TARGET_FILE:weft_shared>"
    "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/snippets_test.py")
