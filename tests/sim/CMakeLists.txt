weft_test_program(sim
  SOURCES failing_heap.cpp host.cpp ledger.cpp model.cpp operator.cpp scenario.cpp session_log.cpp
    sim_environment.cpp sim_channel.cpp sim_test.cpp world.cpp
  LIBRARIES weft_api)
weft_test(sim COMMAND test_sim LABELS sim TIMEOUT 900)
