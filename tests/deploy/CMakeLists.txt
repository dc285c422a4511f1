add_executable(deploy_service service_main.cpp)
target_link_libraries(deploy_service PRIVATE weft::weft Threads::Threads)
target_compile_options(deploy_service PRIVATE $<$<CONFIG:Release>:-O0>)
weft_warnings(deploy_service)

# These check the files in deploy/, to which a sanitizer adds nothing.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set_target_properties(deploy_service PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

foreach(name IN ITEMS live manifests monitoring outages schema)
  weft_test(deploy.${name}
    COMMAND env "WEFT_PROGRAM=$<TARGET_FILE:weft_cli>" "WEFT_BUILD=${PROJECT_BINARY_DIR}"
      "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli"
      "${WEFT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py"
    LABELS deploy)
endforeach()
set_property(TEST deploy.outages APPEND PROPERTY LABELS services)
