apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: share-proxy
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy
  podMetricsEndpoints:
  - port: http
    # The metrics of single pods keep their own namespace and pod, in place of the proxy's.
    honorLabels: true
    # The alerts and the dashboard name nodes, which outlive the proxy's pods.
    relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
---
# Without the controller, this finds no pod.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: share-proxy-controller
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy-controller
  podMetricsEndpoints:
  - port: metrics
