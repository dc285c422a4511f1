find_package(prometheus-cpp REQUIRED)

weft_test_program(operating
  SOURCES config_test.cpp log_test.cpp metrics_test.cpp status_test.cpp
  LIBRARIES weft_api prometheus-cpp::core)
target_compile_definitions(test_operating PRIVATE WEFT_DOCS="${PROJECT_SOURCE_DIR}/docs")

foreach(suite IN ITEMS configuration logs metrics status)
  weft_suite(operating ${suite} LABELS operating)
endforeach()
