# Two nodes under a light load, with Prometheus and Grafana:
#
#   docker compose -f deploy/compose.yaml up --build
#
# The dashboard is then at http://localhost:3000.

x-weft: &weft
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  cap_drop: [ALL]
  volumes: ["key:/etc/weft:ro"]
  environment: {WEFT_CFG_KEY_FILE: /etc/weft/cluster.key}

x-node: &node
  <<: *weft
  restart: unless-stopped
  depends_on:
    keygen: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, weft, status, "127.0.0.1:7400"]
    interval: 5s
    timeout: 10s

services:
  # The key is made once, and lasts as long as its volume.
  keygen:
    <<: *weft
    volumes: ["key:/etc/weft"]
    entrypoint: [sh, -c]
    command:
      - umask 077; test -s "$$WEFT_CFG_KEY_FILE" || weft keygen > "$$WEFT_CFG_KEY_FILE"

  node-a:
    <<: *node
    command: [bench, --listen, "0.0.0.0:7400", --metrics, "0.0.0.0:9464", --name, node-a]

  node-b:
    <<: *node
    command: [bench, --listen, "0.0.0.0:7400", --metrics, "0.0.0.0:9464", --name, node-b]

  # Gives the dashboard something to show.
  load:
    <<: *weft
    depends_on:
      node-a: {condition: service_healthy}
      node-b: {condition: service_healthy}
    entrypoint: [sh, -c]
    command:
      - |
        while sleep 1; do
          for node in node-a:7400 node-b:7400; do
            for test in latency stream call put get; do
              weft bench $$node --name load --test $$test --size 4KiB --count 100 --verify
            done
          done
        done

  prometheus:
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.3.3
    restart: unless-stopped
    depends_on: [prometheus]
    # There are no accounts: whoever reaches the port may look, and change nothing.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/weft.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  key:
