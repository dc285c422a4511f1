# For programs that are written once for CAF's own networking and for weft's, and for both versions
# of CAF. What 0.17 has for sending and monitoring is deprecated in 1.x.
add_library(weft_caf_with_io INTERFACE)
target_compile_options(weft_caf_with_io INTERFACE -Wno-deprecated-declarations)
if(TARGET CAF::io)
  target_link_libraries(weft_caf_with_io INTERFACE CAF::io CAF::core)
else()
  find_library(CAF_IO_LIBRARY caf_io REQUIRED)
  target_link_libraries(weft_caf_with_io INTERFACE "${CAF_IO_LIBRARY}" CAF::core)
endif()
