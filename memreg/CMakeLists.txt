weft_layer(memreg budget.cpp mapping.cpp)
target_link_libraries(weft_memreg PUBLIC weft_base)
