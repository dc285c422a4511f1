weft_layer(metrics exposer.cpp method_table.cpp peer_table.cpp registry.cpp)
target_compile_definitions(weft_metrics PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_metrics PUBLIC weft_base PRIVATE prometheus-cpp::pull)
