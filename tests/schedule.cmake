# When each test runs. An entry is a regular expression for whole test names.

# These get the label `full`, and only `tests/run --full` runs them. Any other is in the quick run.
set(weft_full_only_tests
  "packaging.(fetch_content|release)" # These build the library again.
  # On the guest's emulated processor these take 10 minutes together.
  "unit.(actor_loss|actor_state|rollback).verbs"
  "api.(endpoints|flow_control|resilience|sizes|sleeping).verbs"
  "api.(connection_table|many_to_one).(verbs|ud)"
  "memory.(hosts|eager_trimming|small_memlock|exhausted_memlock).verbs"
  "operations.(buffer_lists|claims|deferral|list_grants|loans|transfers).(verbs|ud)"
  "operations.(calls|completion_matrix|gateways|receives|remote_memory).(verbs|ud)"
  "rdma.(accounting|card_.*|as_connectx-.*).verbs" rdma.datagrams.ud
  security.links.ud
  libfabric.mpi_device
  "stress.(closing|peers|shared_counter).verbs"
  "cli.(admission|bench|check|killed_peer|transfer).(verbs|ud)")

# These start first, so that no long test is left to run alone at the end.
set(weft_long_tests "packaging.(deb|release)" "deploy.(live|schema)" docs.snippets "libfabric.mpi.*" "cli.*")
