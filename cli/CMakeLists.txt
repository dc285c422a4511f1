find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(weft_cli
  access_stream.cpp bench.cpp bench_server.cpp bench_session.cpp check.cpp check_steps.cpp
  command_line.cpp node_flags.cpp
  console.cpp demo.cpp file_io.cpp info.cpp json_output.cpp keygen.cpp main.cpp message_stream.cpp
  node.cpp ping_pong.cpp problems.cpp recv.cpp send.cpp served_run.cpp server_process.cpp status.cpp
  transfer.cpp units.cpp)
set_target_properties(weft_cli PROPERTIES
  OUTPUT_NAME weft RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_compile_definitions(weft_cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_cli PRIVATE
  weft::weft CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
weft_warnings(weft_cli)
