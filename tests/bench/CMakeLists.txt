add_executable(bench_registration registration.cpp)
target_link_libraries(bench_registration PRIVATE weft_api weft_test_support IBVerbs::ibverbs)
target_link_options(bench_registration PRIVATE
  LINKER:--wrap=ibv_reg_mr_iova2,--wrap=ibv_dereg_mr,--wrap=ioctl,--wrap=msync)
weft_warnings(bench_registration)

add_executable(bench_actor_completions actor_completions.cpp)
target_link_libraries(bench_actor_completions PRIVATE weft::weft CAF::core fmt::fmt Threads::Threads)
weft_warnings(bench_actor_completions)

add_executable(bench_scale scale.cpp)
target_link_libraries(bench_scale PRIVATE weft_test_support fmt::fmt)
weft_warnings(bench_scale)

add_custom_target(weft_benchmarks)
add_dependencies(weft_benchmarks bench_registration bench_actor_completions bench_scale)

# bench_<name>, from <name>.cpp and the libraries that follow.
function(weft_bench_tool name)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE ${ARGN} fmt::fmt)
  weft_warnings(bench_${name})
  add_dependencies(weft_benchmarks bench_${name})
endfunction()

weft_bench_tool(delay_line)
weft_bench_tool(remote_actors weft::weft weft_caf_with_io)

# Peers to measure against, which nothing else needs.
if(TARGET Libfabric::fabric)
  weft_bench_tool(libfabric Libfabric::fabric)
  add_library(bench_local_hints MODULE local_hints.cpp)
  target_link_libraries(bench_local_hints PRIVATE Libfabric::fabric ${CMAKE_DL_LIBS})
  weft_warnings(bench_local_hints)
  add_dependencies(weft_benchmarks bench_local_hints)
endif()

find_library(WEFT_ZEROMQ zmq)
if(WEFT_ZEROMQ)
  weft_bench_tool(zeromq "${WEFT_ZEROMQ}")
endif()

if(TARGET greeter_messages)
  weft_bench_tool(services weft::weft greeter_messages)
  find_package(PkgConfig QUIET)
  pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
  find_program(WEFT_GRPC_PLUGIN grpc_cpp_plugin)
endif()
if(GRPC_FOUND AND WEFT_GRPC_PLUGIN)
  # Not at build time, since the linter needs the header and builds no benchmark.
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND "${Protobuf_PROTOC_EXECUTABLE}" "-I${PROJECT_SOURCE_DIR}/examples" greeter.proto
      "--grpc_out=${WEFT_GENERATED}" "--plugin=protoc-gen-grpc=${WEFT_GRPC_PLUGIN}")
  add_library(greeter_stubs STATIC "${WEFT_GENERATED}/greeter.grpc.pb.cc")
  target_link_libraries(greeter_stubs PUBLIC greeter_messages PkgConfig::GRPC)
  set_target_properties(greeter_stubs PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  weft_bench_tool(grpc greeter_stubs)
endif()

find_package(ucx QUIET)
if(ucx_FOUND)
  weft_bench_tool(ucx_pages ucx::ucp ucx::ucs)
endif()

find_package(iceoryx_posh QUIET)
if(iceoryx_posh_FOUND)
  weft_bench_tool(iceoryx iceoryx_posh::iceoryx_posh)
endif()
