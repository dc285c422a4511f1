apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weft
  labels: {app.kubernetes.io/name: weft}
spec:
  serviceName: weft
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: weft}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weft}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weft
          image: weft
          args: [bench, --listen, "0.0.0.0:7400", --metrics, "0.0.0.0:9464", --name, $(POD_NAME)]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: WEFT_CFG_KEY_FILE
              value: /etc/weft/cluster.key
          ports:
            - {name: weft, containerPort: 7400}
            - {name: metrics, containerPort: 9464}
          # /metrics answers even if the shard is stuck, and a bare TCP probe counts as a dropped
          # connection. There is no liveness probe, since a restart ends every session.
          readinessProbe:
            exec:
              command: [weft, status, "127.0.0.1:7400"]
            timeoutSeconds: 6
          # No CPU limit: a busy shard polls, and throttling shows as latency.
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits:
              memory: 2Gi # Above total_receive_budget_bytes, which is 1 GiB.
              # For RDMA, ask for your device plugin's resource, and raise the memlock limit in the
              # container runtime: a pod has no field for it. See docs/deploying.md.
              # rdma/hca_shared_devices_a: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath would never see a new key.
            - {name: key, mountPath: /etc/weft, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: weft-key, defaultMode: 0440}
