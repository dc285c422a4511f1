find_package(prometheus-cpp REQUIRED)

weft_layer(metrics exposer.cpp registry.cpp)
target_link_libraries(weft_metrics PUBLIC weft_base PRIVATE prometheus-cpp::pull)
