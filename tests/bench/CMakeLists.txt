add_executable(bench_registration registration.cpp)
target_link_libraries(bench_registration PRIVATE weft_api weft_test_support IBVerbs::ibverbs)
target_link_options(bench_registration PRIVATE
  LINKER:--wrap=ibv_reg_mr,--wrap=ibv_dereg_mr,--wrap=ioctl,--wrap=msync)
weft_warnings(bench_registration)

add_executable(bench_actor_completions actor_completions.cpp)
target_link_libraries(bench_actor_completions PRIVATE weft::weft CAF::core fmt::fmt Threads::Threads)
weft_warnings(bench_actor_completions)

add_executable(bench_scale scale.cpp)
target_link_libraries(bench_scale PRIVATE weft_test_support fmt::fmt)
weft_warnings(bench_scale)

add_custom_target(weft_benchmarks)
add_dependencies(weft_benchmarks bench_registration bench_actor_completions bench_scale)

# A peer to measure against, which nothing else needs.
find_library(WEFT_LIBFABRIC fabric)
if(WEFT_LIBFABRIC)
  add_executable(bench_libfabric libfabric.cpp)
  target_link_libraries(bench_libfabric PRIVATE "${WEFT_LIBFABRIC}" fmt::fmt)
  weft_warnings(bench_libfabric)
  add_dependencies(weft_benchmarks bench_libfabric)
endif()
