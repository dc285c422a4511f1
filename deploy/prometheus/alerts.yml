# docs/metrics.md says what to do about each alert. Every expression ends in its threshold, which
# the tests take off to see that the rest has data.
groups:
  - name: weft-availability
    rules:
      - alert: WeftNoNodes
        expr: (count(up{job="weft"}) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no weft node."

      - alert: WeftNodeDown
        expr: up{job="weft"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # Longer than session_timeout, after which only the side that dials still has an endpoint.
      - alert: WeftPeerUnreachable
        expr: sum without (shard) (weft_peer_endpoints_down) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.runtime }} has no link to {{ $labels.peer }}."

      - alert: WeftSessionsReset
        expr: increase(weft_session_resets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} lost a session, and its pending operations failed."

      # A gauge, since a wrong key fails a few times as a node starts, before the first scrape.
      - alert: WeftWrongCredentials
        expr: weft_authentication_failing{role="dialler"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A peer has refused the key or certificate of {{ $labels.runtime }}."

  # In these, a failure is a call that ends with neither a reply nor the application's own error.
  - name: weft-calls
    rules:
      - alert: WeftCallsFailing
        expr: >-
          sum without (outcome)
          (rate(weft_calls_made_total{outcome=~"timed_out|rejected|unknown|not_sent"}[2m]))
          / sum without (outcome)
          (rate(weft_calls_made_total{outcome!~"cancelled|would_block"}[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most calls of {{ $labels.method }} that {{ $labels.runtime }} makes fail."

      - alert: WeftMethodFailing
        expr: >-
          sum without (outcome)
          (rate(weft_calls_served_total{outcome=~"timed_out|rejected"}[2m]))
          / sum without (outcome)
          (rate(weft_calls_served_total{outcome!~"cancelled|unknown"}[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.runtime }} fails most calls of {{ $labels.method }}, or answers late."

      # One bad server among many hardly shows in the share of a method's calls.
      - alert: WeftPeerFailingCalls
        expr: >-
          sum without (shard) (rate(weft_peer_calls_failed_total[2m]))
          / sum without (shard)
          (rate(weft_peer_calls_failed_total[2m]) + rate(weft_peer_calls_answered_total[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most calls from {{ $labels.runtime }} to {{ $labels.peer }} fail."

      - alert: WeftHandlersBlocking
        expr: rate(weft_handler_blocked_seconds_total[2m]) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The handlers of {{ $labels.runtime }} keep blocking a shard."

  - name: weft-links
    rules:
      # Tries for a better link are about 30 s apart at most, so several have failed by then.
      - alert: WeftFallbackToTcp
        expr: weft_fallback_links{transport="tcp"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} has fallen back to TCP."

      # It waits as long as its window, so that one burst, as when a peer dies, does not fire it.
      - alert: WeftLinksFlapping
        expr: sum without (transport) (increase(weft_links_lost_total[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} keeps losing links."

      - alert: WeftRdmaPortLost
        expr: increase(weft_port_events_total{event=~"down|removed"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} lost an RDMA port ({{ $labels.event }})."

      - alert: WeftProtocolErrors
        expr: increase(weft_protocol_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} received damaged or invalid data."

      - alert: WeftAuthenticationFailures
        expr: weft_authentication_failing{role="acceptor"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} refused a peer that failed to authenticate."

      # Not `host`: those refusals are the service's own decisions.
      - alert: WeftPeersRefused
        expr: increase(weft_refused_peers_total{reason=~"limit|incompatible"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} refused a peer ({{ $labels.reason }})."

  - name: weft-delivery
    rules:
      - alert: WeftConsumerStalled
        expr: weft_stalled_endpoints > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.runtime }} has stopped taking the messages that wait for it."

      - alert: WeftMessagesUndelivered
        expr: increase(weft_undelivered_messages_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} had no working handler or no buffer for a message."

      - alert: WeftReceiveBudgetNearlyFull
        expr: weft_receive_budget_used_bytes / weft_receive_budget_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runtime }} uses over 90% of its receive budget."

      - alert: WeftCompletionQueuesNearlyFull
        expr: >-
          weft_completion_queue_entries / clamp_min(weft_completion_queue_capacity_entries, 1) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The completion queues of {{ $labels.runtime }} are over 90% full."

      # Not `nics`: those restart whenever a port goes down, which WeftRdmaPortLost reports.
      - alert: WeftActorsRestarting
        expr: increase(weft_actor_restarts_total{supervisor!="nics"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.runtime }} restarted an actor under its {{ $labels.supervisor }} supervisor.
