# Without the Prometheus Operator, the part under spec is an ordinary rule file. It expects
# the labels node and container on each target.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: share-proxy
spec:
  groups:
  - name: share-proxy
    rules:
    - alert: ShareProxyDown
      expr: max by (node) (up{container="share-proxy"}) == 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: share-proxy on {{ $labels.node }} does not answer, so new GPU pods may not start there. Read its pod's events and log.
    - alert: ShareProxyNotReady
      expr: max by (node) (share_proxy_ready) == 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: share-proxy on {{ $labels.node }} lacks its vendor, its kubelet or any device to offer. Run share-proxy status there.
    - alert: ShareProxyConfigRejected
      expr: min by (node) (share_proxy_config_valid) == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: share-proxy on {{ $labels.node }} has refused its config, and runs on an older one. Run share-proxy status there.
    - alert: ShareProxyRefusingPods
      # A few refusals are races with the scheduler. A stream of them is a pod that can never start.
      expr: sum by (node, resource, reason) (increase(share_proxy_refusals_total[15m])) > 10
      labels: {severity: warning}
      annotations:
        summary: Pods asking for {{ $labels.resource }} keep failing on {{ $labels.node }} ({{ $labels.reason }}). Their status says why.
    - alert: ShareProxyDeviceFaulty
      expr: max by (node, vendor_resource, device) (share_proxy_device_faulty) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Device {{ $labels.device }} of {{ $labels.vendor_resource }} on {{ $labels.node }} is faulty or gone. Run share-proxy status there.
    - alert: ShareProxyDeviceWithheld
      expr: max by (node, vendor_resource) (share_proxy_devices{state="withheld"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: A device of {{ $labels.vendor_resource }} on {{ $labels.node }} cannot be offered as configured. Run share-proxy status there.
    - alert: ShareProxyDeviceOverused
      expr: max by (node, device) (share_proxy_device_overused) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Device {{ $labels.device }} on {{ $labels.node }} has pods that use far more memory than they booked, or users with no booking, so others can run out. Run share-proxy status there.
    - alert: ShareProxyLimitNotHeld
      expr: max by (node, device) (share_proxy_device_pods_limited{held_by="none"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Device {{ $labels.device }} on {{ $labels.node }} has a pod whose memory limit nothing holds, so it can take its neighbours' memory. Run share-proxy status there.
    - alert: ShareProxyProblem
      # Only this one shows a missing DeviceClass, or a claim that cannot be prepared, whose pod is never rescheduled.
      expr: max by (node) (share_proxy_problems) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: share-proxy on {{ $labels.node }} has a problem that does not pass. Run share-proxy status there.
    - alert: ShareProxyMoveWaiting
      expr: max by (node) (share_proxy_names_moving) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: A name on {{ $labels.node }} is moving to or from DRA, and waits for its old pods to end. share-proxy status names them.
    - alert: ShareProxySlowAllocate
      # The kubelet handles no other pod while it waits.
      expr: >-
        sum by (node) (rate(share_proxy_request_duration_seconds_sum{method="Allocate"}[15m]))
        / sum by (node) (rate(share_proxy_request_duration_seconds_count{method="Allocate"}[15m])) > 2
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Allocate takes over 2 s on {{ $labels.node }}, which stalls its kubelet. Check the vendor's plugin and the driver.
