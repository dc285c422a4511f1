# Each example checks its own results, so it is a test too.
foreach(name IN ITEMS actor_service epoll_service key_value_cache)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE weft::weft Threads::Threads)
  weft_warnings(example_${name})
  weft_test(examples.${name} COMMAND example_${name} LABELS examples)
endforeach()

target_link_libraries(example_actor_service PRIVATE weft::caf)

# An MPI program that knows nothing of weft. examples/mpi/demo runs it on the libfabric provider.
find_program(WEFT_OPEN_MPI_COMPILER mpicxx.openmpi)
if(WEFT_OPEN_MPI_COMPILER)
  set(MPI_CXX_COMPILER "${WEFT_OPEN_MPI_COMPILER}")
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_executable(mpi_exchange mpi/exchange.cpp)
  target_link_libraries(mpi_exchange PRIVATE MPI::MPI_CXX)
  weft_warnings(mpi_exchange)
endif()
