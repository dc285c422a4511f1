# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: no targets fire, but not while there is one
    interval: 1m
    input_series:
      - {series: 'up{job="weft", instance="a:9464"}', values: 1x4 stale}
      - {series: 'up{job="other", instance="c:80"}', values: 1x20}
    alert_rule_test:
      - {alertname: WeftNoNodes, eval_time: 4m, exp_alerts: []}
      - {alertname: WeftNoNodes, eval_time: 9m, exp_alerts: []}
      - alertname: WeftNoNodes
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus knows of no weft node.

  - name: a node that stays down fires, but not one missed scrape or another job
    interval: 1m
    input_series:
      - {series: 'up{job="weft", instance="a:9464"}', values: 1 1 0 0 0 1}
      - {series: 'up{job="weft", instance="b:9464"}', values: 1 1 1 0 1 1}
      - {series: 'up{job="other", instance="c:80"}', values: 0x5}
    alert_rule_test:
      - {alertname: WeftNodeDown, eval_time: 2m, exp_alerts: []}
      - alertname: WeftNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: weft, instance: 'a:9464'}
            exp_annotations:
              summary: a:9464 does not answer scrapes.
      - {alertname: WeftNodeDown, eval_time: 5m, exp_alerts: []}

  - name: a peer that stays away fires, but not one that is back at once
    interval: 1m
    input_series:
      - {series: 'weft_peer_endpoints_down{runtime="a", peer="b", shard="0"}', values: 0 0 1 1 1 0}
      - {series: 'weft_peer_endpoints_down{runtime="a", peer="c", shard="0"}', values: 0 0 0 1 0 0}
    alert_rule_test:
      - {alertname: WeftPeerUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: WeftPeerUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: a, peer: b}
            exp_annotations:
              summary: a has no link to b.
      - {alertname: WeftPeerUnreachable, eval_time: 5m, exp_alerts: []}

  - name: a reset fires, but not a counter that starts again
    interval: 1m
    input_series:
      - {series: 'weft_session_resets_total{runtime="a"}', values: 0x4 1x15}
      - {series: 'weft_session_resets_total{runtime="b"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftSessionsReset, eval_time: 4m, exp_alerts: []}
      - alertname: WeftSessionsReset
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a lost a session, and its pending operations failed.
      - {alertname: WeftSessionsReset, eval_time: 11m, exp_alerts: []}

  - name: a lasting fallback to TCP fires, but not a short one, one to RDMA, or TCP by choice
    interval: 1m
    input_series:
      - {series: 'weft_fallback_links{runtime="a", transport="tcp"}', values: 0 1 1 1 1 0}
      - {series: 'weft_fallback_links{runtime="b", transport="tcp"}', values: 0 0 1 1 0 0}
      - {series: 'weft_fallback_links{runtime="b", transport="verbs"}', values: 1x5}
      - {series: 'weft_fallback_links{runtime="c", transport="tcp"}', values: 0x5}
      - {series: 'weft_links{runtime="c", transport="tcp"}', values: 9x5}
    alert_rule_test:
      - {alertname: WeftFallbackToTcp, eval_time: 2m, exp_alerts: []}
      - alertname: WeftFallbackToTcp
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a, transport: tcp}
            exp_annotations:
              summary: a has fallen back to TCP.
      - {alertname: WeftFallbackToTcp, eval_time: 5m, exp_alerts: []}

  - name: steady losses over all transports fire, but not a trickle or one burst
    interval: 1m
    input_series:
      - {series: 'weft_links_lost_total{runtime="a", transport="tcp"}', values: 0+2x15 30x10}
      - {series: 'weft_links_lost_total{runtime="a", transport="verbs"}', values: 0+1x15 15x10}
      - {series: 'weft_links_lost_total{runtime="b", transport="tcp"}', values: 0+1x25}
      - {series: 'weft_links_lost_total{runtime="c", transport="tcp"}', values: 0x6 500x18}
    alert_rule_test:
      - {alertname: WeftLinksFlapping, eval_time: 5m, exp_alerts: []}
      - alertname: WeftLinksFlapping
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a keeps losing links.
      - alertname: WeftLinksFlapping
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a keeps losing links.
      - {alertname: WeftLinksFlapping, eval_time: 21m, exp_alerts: []}

  - name: a port that goes down fires, but not one that comes up
    interval: 1m
    input_series:
      - {series: 'weft_port_events_total{runtime="a", event="down"}', values: 0x4 1x15}
      - {series: 'weft_port_events_total{runtime="a", event="up"}', values: 0x4 1x15}
      - {series: 'weft_port_events_total{runtime="b", event="down"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftRdmaPortLost, eval_time: 4m, exp_alerts: []}
      - alertname: WeftRdmaPortLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a, event: down}
            exp_annotations:
              summary: a lost an RDMA port (down).
      - {alertname: WeftRdmaPortLost, eval_time: 11m, exp_alerts: []}

  - name: a protocol error fires, and is forgotten
    interval: 1m
    input_series:
      - {series: 'weft_protocol_errors_total{runtime="a"}', values: 0x4 1x15}
      - {series: 'weft_protocol_errors_total{runtime="b"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftProtocolErrors, eval_time: 4m, exp_alerts: []}
      - alertname: WeftProtocolErrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a received damaged or invalid data.
      - {alertname: WeftProtocolErrors, eval_time: 11m, exp_alerts: []}

  - name: a wrong key fires at both ends, even if it failed before the first scrape
    interval: 1m
    input_series:
      - {series: 'weft_authentication_failing{runtime="a", role="acceptor"}', values: 1x9 0x9}
      - {series: 'weft_authentication_failing{runtime="a", role="dialler"}', values: 0x19}
      - {series: 'weft_authentication_failing{runtime="b", role="dialler"}', values: 1x9 0x9}
    alert_rule_test:
      - alertname: WeftAuthenticationFailures
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a, role: acceptor}
            exp_annotations:
              summary: a refused a peer that failed to authenticate.
      - alertname: WeftWrongCredentials
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: b, role: dialler}
            exp_annotations:
              summary: A peer has refused the key or certificate of b.
      - {alertname: WeftAuthenticationFailures, eval_time: 11m, exp_alerts: []}
      - {alertname: WeftWrongCredentials, eval_time: 11m, exp_alerts: []}

  - name: a method whose calls fail fires at both ends, but not one with the application's errors
    interval: 1m
    input_series:
      - {series: 'weft_calls_made_total{runtime="a", method="get", outcome="timed_out"}', values: 0+9x9}
      - {series: 'weft_calls_made_total{runtime="a", method="get", outcome="ok"}', values: 0+1x9}
      - {series: 'weft_calls_made_total{runtime="a", method="put", outcome="timed_out"}', values: 0+1x9}
      - {series: 'weft_calls_made_total{runtime="a", method="put", outcome="error"}', values: 0+9x9}
      - {series: 'weft_calls_served_total{runtime="b", method="get", outcome="timed_out"}', values: 0+9x9}
      - {series: 'weft_calls_served_total{runtime="b", method="put", outcome="timed_out"}', values: 0+1x9}
      - {series: 'weft_calls_served_total{runtime="b", method="put", outcome="error"}', values: 0+9x9}
    alert_rule_test:
      - {alertname: WeftCallsFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: WeftMethodFailing, eval_time: 2m, exp_alerts: []}
      - alertname: WeftCallsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: a, method: get}
            exp_annotations:
              summary: Most calls of get that a makes fail.
      - alertname: WeftMethodFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: b, method: get}
            exp_annotations:
              summary: b fails most calls of get, or answers late.

  - name: a peer that fails its calls fires, and so do handlers that keep blocking
    interval: 1m
    input_series:
      - {series: 'weft_peer_calls_failed_total{runtime="a", peer="b", shard="0"}', values: 0+9x9}
      - {series: 'weft_peer_calls_answered_total{runtime="a", peer="b", shard="0"}', values: 5x9}
      - {series: 'weft_peer_calls_failed_total{runtime="a", peer="c", shard="0"}', values: 0+1x9}
      - {series: 'weft_peer_calls_answered_total{runtime="a", peer="c", shard="0"}', values: 0+9x9}
      - {series: 'weft_handler_blocked_seconds_total{runtime="b"}', values: 0+30x9}
      - {series: 'weft_handler_blocked_seconds_total{runtime="c"}', values: 0+1x9}
    alert_rule_test:
      - {alertname: WeftPeerFailingCalls, eval_time: 2m, exp_alerts: []}
      - {alertname: WeftHandlersBlocking, eval_time: 2m, exp_alerts: []}
      - alertname: WeftPeerFailingCalls
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: a, peer: b}
            exp_annotations:
              summary: Most calls from a to b fail.
      - alertname: WeftHandlersBlocking
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: b}
            exp_annotations:
              summary: The handlers of b keep blocking a shard.

  - name: a refusal at the limit fires, but not the host's own
    interval: 1m
    input_series:
      - {series: 'weft_refused_peers_total{runtime="a", reason="limit"}', values: 0x4 1x15}
      - {series: 'weft_refused_peers_total{runtime="a", reason="host"}', values: 0x4 1x15}
      - {series: 'weft_refused_peers_total{runtime="b", reason="limit"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftPeersRefused, eval_time: 4m, exp_alerts: []}
      - alertname: WeftPeersRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a, reason: limit}
            exp_annotations:
              summary: a refused a peer (limit).
      - {alertname: WeftPeersRefused, eval_time: 11m, exp_alerts: []}

  - name: a consumer that stays stalled fires, but not one that pauses
    interval: 1m
    input_series:
      - {series: 'weft_stalled_endpoints{runtime="a"}', values: 0 0 1 1 1 0}
      - {series: 'weft_stalled_endpoints{runtime="b"}', values: 0 0 0 1 0 0}
    alert_rule_test:
      - {alertname: WeftConsumerStalled, eval_time: 2m, exp_alerts: []}
      - alertname: WeftConsumerStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, runtime: a}
            exp_annotations:
              summary: a has stopped taking the messages that wait for it.
      - {alertname: WeftConsumerStalled, eval_time: 5m, exp_alerts: []}

  - name: an undelivered message fires, and is forgotten
    interval: 1m
    input_series:
      - {series: 'weft_undelivered_messages_total{runtime="a"}', values: 0x4 1x15}
      - {series: 'weft_undelivered_messages_total{runtime="b"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftMessagesUndelivered, eval_time: 4m, exp_alerts: []}
      - alertname: WeftMessagesUndelivered
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a had no working handler or no buffer for a message.
      - {alertname: WeftMessagesUndelivered, eval_time: 11m, exp_alerts: []}

  - name: a budget over nine tenths fires, but not one at nine tenths
    interval: 1m
    input_series:
      - {series: 'weft_receive_budget_used_bytes{runtime="a"}', values: 91x6 10}
      - {series: 'weft_receive_budget_bytes{runtime="a"}', values: 100x7}
      - {series: 'weft_receive_budget_used_bytes{runtime="b"}', values: 90x7}
      - {series: 'weft_receive_budget_bytes{runtime="b"}', values: 100x7}
    alert_rule_test:
      - {alertname: WeftReceiveBudgetNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: WeftReceiveBudgetNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: a uses over 90% of its receive budget.
      - {alertname: WeftReceiveBudgetNearlyFull, eval_time: 7m, exp_alerts: []}

  - name: full queues fire, but not a node without any
    interval: 1m
    input_series:
      - {series: 'weft_completion_queue_entries{runtime="a"}', values: 91x6 90}
      - {series: 'weft_completion_queue_capacity_entries{runtime="a"}', values: 100x7}
      - {series: 'weft_completion_queue_entries{runtime="b"}', values: 0x7}
      - {series: 'weft_completion_queue_capacity_entries{runtime="b"}', values: 0x7}
    alert_rule_test:
      - {alertname: WeftCompletionQueuesNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: WeftCompletionQueuesNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a}
            exp_annotations:
              summary: The completion queues of a are over 90% full.
      - {alertname: WeftCompletionQueuesNearlyFull, eval_time: 7m, exp_alerts: []}

  - name: a restart fires, but not a NIC's
    interval: 1m
    input_series:
      - {series: 'weft_actor_restarts_total{runtime="a", supervisor="endpoints"}', values: 0x4 1x15}
      - {series: 'weft_actor_restarts_total{runtime="a", supervisor="nics"}', values: 0x4 1x15}
      - {series: 'weft_actor_restarts_total{runtime="b", supervisor="endpoints"}', values: 7x4 0x15}
    alert_rule_test:
      - {alertname: WeftActorsRestarting, eval_time: 4m, exp_alerts: []}
      - alertname: WeftActorsRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, runtime: a, supervisor: endpoints}
            exp_annotations:
              summary: a restarted an actor under its endpoints supervisor.
      - {alertname: WeftActorsRestarting, eval_time: 11m, exp_alerts: []}
