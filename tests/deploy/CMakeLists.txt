# These check the files in deploy/, to which a sanitizer adds nothing.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

foreach(name IN ITEMS live manifests monitoring schema)
  weft_test(deploy.${name}
    COMMAND env "WEFT_PROGRAM=$<TARGET_FILE:weft_cli>" "WEFT_BUILD=${PROJECT_BINARY_DIR}"
      "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli"
      "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py"
    LABELS deploy)
endforeach()
