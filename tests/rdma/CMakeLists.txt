weft_test_program(rdma
  SOURCES accounting_test.cpp card_depth_test.cpp card_memory_test.cpp card_set_up_test.cpp
    fabric_test.cpp one_sided_test.cpp queue_pair_test.cpp rail_test.cpp
  LIBRARIES weft_api weft_strict_verbs)

weft_suite(rdma queue_pairs LABELS rdma connection-table TRANSPORTS verbs)
weft_suite(rdma accounting LABELS rdma TRANSPORTS verbs)
weft_suite(rdma one_sided LABELS rdma TRANSPORTS verbs)
weft_suite(rdma datagrams LABELS rdma TRANSPORTS ud)
weft_suite(rdma card_depth LABELS rdma TRANSPORTS verbs)
weft_suite(rdma card_memory LABELS rdma TRANSPORTS verbs)
weft_suite(rdma card_set_up LABELS rdma TRANSPORTS verbs TIMEOUT 900)
weft_suite(rdma fabrics LABELS rdma TRANSPORTS verbs)
weft_suite(rdma rail_sizes LABELS rdma unit)
weft_test(rdma.source_routes LABELS rdma
  COMMAND "${PROJECT_SOURCE_DIR}/tests/stress/with-namespaces" $<TARGET_FILE:test_rdma>
    --run_test=source_routes)

# A sample under each card's profile. docs/testing.md says how to run any suite under one.
foreach(card IN ITEMS connectx-roce connectx-ib broadcom e810)
  weft_test(rdma.as_${card} LABELS rdma TRANSPORTS verbs
    COMMAND env WEFT_TEST_CARD=${card} $<TARGET_FILE:test_rdma>
      --run_test=one_sided/the_nic_moves*,an_access*,a_revocation*,a_holder* --run_test=any_card)
endforeach()
