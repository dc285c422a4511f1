# These read the sources, to which a sanitizer adds nothing.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

weft_test(layers.includes LABELS layers
  COMMAND "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/check_includes.py" "${PROJECT_SOURCE_DIR}")
weft_test(layers.self_test LABELS layers
  COMMAND "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.py")
