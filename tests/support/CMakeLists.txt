add_library(weft_test_support STATIC main.cpp environment.cpp node.cpp)
# Apart, so that a program with a main of its own can leave it out.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(weft_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(weft_test_support PUBLIC BOOST_TEST_DYN_LINK)
target_link_libraries(weft_test_support
  PUBLIC weft::weft Boost::unit_test_framework Threads::Threads)
weft_warnings(weft_test_support)

# A program that links this has its verbs calls checked as a card would check them.
add_library(weft_strict_verbs STATIC card.cpp card_profiles.cpp strict_verbs.cpp)
target_link_libraries(weft_strict_verbs PUBLIC weft_test_support IBVerbs::ibverbs)
foreach(call IN ITEMS open_device create_cq create_srq create_qp destroy_qp query_device
    query_pkey modify_qp create_ah reg_mr_iova2 dereg_mr get_device_list is_fork_initialized)
  target_link_options(weft_strict_verbs INTERFACE
    LINKER:--wrap=ibv_${call},--undefined=__wrap_ibv_${call})
endforeach()
target_link_options(weft_strict_verbs INTERFACE
  LINKER:--wrap=_ibv_query_gid_table,--undefined=__wrap__ibv_query_gid_table)
weft_warnings(weft_strict_verbs)
