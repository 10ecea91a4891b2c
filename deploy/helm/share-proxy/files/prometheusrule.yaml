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
    - alert: ShareProxyIdleWhilePodsWait
      # A card whose idleness is unknown has a pod's other series, but no idle one. It counts as not idle.
      # kube-state-metrics shows the pods that wait, so without it this never fires.
      expr: |-
        count by (namespace) (
          min by (namespace, pod) (share_proxy_pod_idle_seconds{namespace!=""}) >= 3600
          unless on (namespace, pod) (
            (share_proxy_pod_memory_booked_bytes or share_proxy_pod_memory_used_bytes or share_proxy_pod_utilization_ratio)
            unless on (namespace, pod, device) share_proxy_pod_idle_seconds
          )
        )
        and on () (
          (kube_pod_container_resource_requests > 0 or kube_pod_init_container_resource_requests > 0)
          and on (resource) resource:share_proxy_slots:group
          and on (namespace, pod) kube_pod_status_unschedulable == 1
        )
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Namespace {{ $labels.namespace }} has {{ $value }} pod(s) idle on their cards for over an hour, while others wait for a card. Run kubectl share-proxy top -A --idle 1h, and ask the owners to end them.
    - alert: ShareProxyControllerHasNoLeader
      # A replica that is down, or has never led, has no series of its own. A cluster without the controller has no target.
      expr: >-
        count(up{container="share-proxy-controller"})
        unless on () leader_election_master_status{name="share-proxy-controller"} == 1
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica of share-proxy-controller leads, so no room is made, and new GPU pods under a quota wait. Read its pods' events and logs.
    - alert: ShareProxyControllerFailing
      expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{container="share-proxy-controller"}[5m])) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The part {{ $labels.controller }} of share-proxy-controller keeps failing. Read the leader's log.
    - alert: ShareProxyTaintOverdue
      expr: max(share_proxy_controller_overdue_nodes) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The taint share-proxy.io/reserved is past its deadline on {{ $value }} node(s), which take no new pod. kubectl share-proxy status names them.
    - alert: ShareProxyEvictionCapReached
      expr: max(share_proxy_controller_capped_pods) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The cap on evictions keeps {{ $value }} pod(s) waiting, for which room could be made. Read the Events EvictedForRoom before you raise it.
    - alert: ShareProxyQuotaFaulty
      expr: max(share_proxy_controller_quota_faulty_quotas) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Of the quotas of GPU memory, {{ $value }} are invalid or not enforced. Read the Events InvalidQuota and QuotaNotEnforced.
  - name: share-proxy.rules
    rules:
    # A new proxy goes on from the last one's counters, under new pod and instance labels. These join the two into one
    # series for increase(). The 5m keep a missed scrape from bringing back the old pod's lower value, which would look like a reset.
    - record: namespace_node:share_proxy_namespace_card_seconds_total:max
      expr: max by (namespace, node) (max_over_time(share_proxy_namespace_card_seconds_total[5m]))
    - record: namespace_node:share_proxy_namespace_booked_byte_seconds_total:max
      expr: max by (namespace, node) (max_over_time(share_proxy_namespace_booked_byte_seconds_total[5m]))
    - record: namespace_node:share_proxy_namespace_used_byte_seconds_total:max
      expr: max by (namespace, node) (max_over_time(share_proxy_namespace_used_byte_seconds_total[5m]))
    # The proxy's names as kube-state-metrics writes them: nvidia_com_sharedgpu. PromQL cannot replace every match,
    # so this cuts a name into at most 12 words, joins all 12 with "_", and trims the end.
    - record: resource:share_proxy_slots:group
      expr: |-
        group by (resource) (label_replace(
          group by (joined) (label_replace(
            share_proxy_slots,
            "joined", "${1}_${2}_${3}_${4}_${5}_${6}_${7}_${8}_${9}_${10}_${11}_${12}",
            "resource", `(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)\W?(\w*)`
          )),
          "resource", "$1", "joined", "(.*?)_*"
        ))
