weft_test_program(rdma
  SOURCES accounting_test.cpp one_sided_test.cpp queue_pair_test.cpp
  LIBRARIES weft_api weft_strict_verbs)

weft_suite(rdma queue_pairs LABELS rdma connection-table TRANSPORTS verbs)
weft_suite(rdma accounting LABELS rdma TRANSPORTS verbs)
weft_suite(rdma one_sided LABELS rdma TRANSPORTS verbs)
weft_suite(rdma datagrams LABELS rdma TRANSPORTS ud)
