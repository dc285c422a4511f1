add_library(weft_test_support STATIC main.cpp environment.cpp node.cpp)
# Apart, so that a program with a main of its own can leave it out.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(weft_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(weft_test_support PUBLIC BOOST_TEST_DYN_LINK)
target_link_libraries(weft_test_support
  PUBLIC weft::weft Boost::unit_test_framework Threads::Threads)
weft_warnings(weft_test_support)
