weft_test_program(sim
  SOURCES failing_heap.cpp host.cpp inspection.cpp ledger.cpp model.cpp operation_order.cpp
    operator.cpp receiver.cpp scenario.cpp session_log.cpp sim_environment.cpp sim_channel.cpp
    sim_test.cpp starter.cpp thread_crew.cpp world.cpp
  LIBRARIES weft_api)
weft_test(sim COMMAND test_sim LABELS sim TIMEOUT 900)
