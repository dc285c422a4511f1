weft_layer(memreg
  address_space.cpp
  arena.cpp
  budget.cpp
  coverage.cpp
  key_space.cpp
  mapping.cpp
  memory_traits.cpp
  notifier.cpp
  region_descriptor.cpp
  region_table.cpp
  registration_cache.cpp
  shared_budget.cpp
  shared_region.cpp
  userfault.cpp
  watch_queue.cpp)
target_link_libraries(weft_memreg PUBLIC weft_metrics)
