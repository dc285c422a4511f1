# Each node's metrics address. These are the nodes of compose.yaml. Prometheus notices changes.
- targets:
    - node-a:9464
    - node-b:9464
