weft_test_program(sim
  SOURCES host.cpp ledger.cpp model.cpp operator.cpp scenario.cpp sim_environment.cpp
    sim_mailbox.cpp sim_test.cpp world.cpp
  LIBRARIES weft_actors)
weft_test(sim COMMAND test_sim LABELS sim TIMEOUT 900)
