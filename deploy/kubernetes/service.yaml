# Headless, because a redial has to reach the same node. Dial weft-0.weft:7400, never weft:7400.
apiVersion: v1
kind: Service
metadata:
  name: weft
  labels: {app.kubernetes.io/name: weft}
spec:
  clusterIP: None
  # A pod that misses a probe keeps its name, so its peers can resume and Prometheus can scrape it.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: weft}
  ports:
    - {name: weft, port: 7400, targetPort: weft}
    - {name: metrics, port: 9464, targetPort: metrics}
