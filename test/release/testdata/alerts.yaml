# For promtool. In each case the node named bad goes wrong after 20 minutes, and the other does not.
rule_files: [rules.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'up{node="bad", container="share-proxy"}', values: 1x19 0x40}
  - {series: 'up{node="good", container="share-proxy"}', values: 1x60}
  - {series: 'up{node="good", container="other"}', values: 0x60}
  alert_rule_test:
  - {alertname: ShareProxyDown, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyDown
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, severity: critical}
      exp_annotations:
        summary: share-proxy on bad does not answer, so new GPU pods may not start there. Read its pod's events and log.
- interval: 1m
  input_series:
  - {series: 'share_proxy_ready{node="bad"}', values: 1x19 0x40}
  - {series: 'share_proxy_ready{node="good"}', values: 1x30 0 0 1x30}
  alert_rule_test:
  - {alertname: ShareProxyNotReady, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyNotReady
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, severity: critical}
      exp_annotations:
        summary: share-proxy on bad lacks its vendor, its kubelet or any device to offer. Run share-proxy status there.
- interval: 1m
  input_series:
  - {series: 'share_proxy_config_valid{node="bad"}', values: 1x19 0x40}
  - {series: 'share_proxy_config_valid{node="good"}', values: 1x30 0 0 1x30}
  alert_rule_test:
  - {alertname: ShareProxyConfigRejected, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyConfigRejected
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, severity: warning}
      exp_annotations:
        summary: share-proxy on bad has refused its config, and runs on an older one. Run share-proxy status there.
- interval: 1m
  input_series:
  - {series: 'share_proxy_refusals_total{node="bad", resource="nvidia.com/sharedgpu", reason="too_many"}', values: 0x19 0+2x40}
  - {series: 'share_proxy_refusals_total{node="good", resource="nvidia.com/sharedgpu", reason="in_use"}', values: 100x25 104x35}
  alert_rule_test:
  - {alertname: ShareProxyRefusingPods, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyRefusingPods
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, resource: nvidia.com/sharedgpu, reason: too_many, severity: warning}
      exp_annotations:
        summary: Pods asking for nvidia.com/sharedgpu keep failing on bad (too_many). Their status says why.
- interval: 1m
  input_series:
  - {series: 'share_proxy_device_faulty{node="bad", vendor_resource="nvidia.com/gpu", device="GPU-a"}', values: _x20 1x40}
  - {series: 'share_proxy_device_faulty{node="good", vendor_resource="nvidia.com/gpu", device="GPU-b"}', values: _x30 1 1 stale}
  alert_rule_test:
  - {alertname: ShareProxyDeviceFaulty, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyDeviceFaulty
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, vendor_resource: nvidia.com/gpu, device: GPU-a, severity: warning}
      exp_annotations:
        summary: Device GPU-a of nvidia.com/gpu on bad is faulty or gone. Run share-proxy status there.
- interval: 1m
  input_series:
  - {series: 'share_proxy_device_overused{node="bad", device="GPU-a"}', values: 0x19 1x40}
  - {series: 'share_proxy_device_overused{node="good", device="GPU-b"}', values: 0x24 1x4 0x30}
  alert_rule_test:
  - {alertname: ShareProxyDeviceOverused, eval_time: 28m, exp_alerts: []}
  - alertname: ShareProxyDeviceOverused
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, device: GPU-a, severity: warning}
      exp_annotations:
        summary: Device GPU-a on bad has pods that use far more memory than they booked, or users with no booking, so others can run out. Run share-proxy status there.
- interval: 1m
  input_series:
  - {series: 'share_proxy_devices{node="bad", vendor_resource="nvidia.com/gpu", state="withheld"}', values: 0x19 1x40}
  - {series: 'share_proxy_devices{node="good", vendor_resource="nvidia.com/gpu", state="withheld"}', values: 0x60}
  - {series: 'share_proxy_devices{node="good", vendor_resource="nvidia.com/gpu", state="hidden"}', values: 1x60}
  alert_rule_test:
  - {alertname: ShareProxyDeviceWithheld, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyDeviceWithheld
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, vendor_resource: nvidia.com/gpu, severity: warning}
      exp_annotations:
        summary: A device of nvidia.com/gpu on bad cannot be offered as configured. Run share-proxy status there.
- interval: 1m
  input_series:
  - {series: 'share_proxy_request_duration_seconds_sum{node="bad", method="Allocate"}', values: 0x19 0+10x40}
  - {series: 'share_proxy_request_duration_seconds_count{node="bad", method="Allocate"}', values: 0+1x60}
  - {series: 'share_proxy_request_duration_seconds_sum{node="good", method="Allocate"}', values: 0+0.01x60}
  - {series: 'share_proxy_request_duration_seconds_count{node="good", method="Allocate"}', values: 0+1x60}
  alert_rule_test:
  - {alertname: ShareProxySlowAllocate, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxySlowAllocate
    eval_time: 32m
    exp_alerts:
    - exp_labels: {node: bad, severity: warning}
      exp_annotations:
        summary: Allocate takes over 2 s on bad, which stalls its kubelet. Check the vendor's plugin and the driver.
- interval: 1m
  input_series:
  - {series: 'share_proxy_problems{node="bad"}', values: 0x19 1x40}
  - {series: 'share_proxy_problems{node="good"}', values: 0x19 1x10 0x30}
  - {series: 'share_proxy_names_moving{node="bad"}', values: 0x19 1x40}
  - {series: 'share_proxy_names_moving{node="good"}', values: 0x19 1x25 0x15}
  alert_rule_test:
  - {alertname: ShareProxyProblem, eval_time: 30m, exp_alerts: []}
  - alertname: ShareProxyProblem
    eval_time: 37m
    exp_alerts:
    - exp_labels: {node: bad, severity: warning}
      exp_annotations:
        summary: share-proxy on bad has a problem that does not pass. Run share-proxy status there.
  - {alertname: ShareProxyMoveWaiting, eval_time: 44m, exp_alerts: []}
  - alertname: ShareProxyMoveWaiting
    eval_time: 52m
    exp_alerts:
    - exp_labels: {node: bad, severity: warning}
      exp_annotations:
        summary: A name on bad is moving to or from DRA, and waits for its old pods to end. share-proxy status names them.
- interval: 1m
  input_series:
  - {series: 'share_proxy_device_pods_limited{node="bad", device="GPU-a", held_by="none"}', values: _x20 1x40}
  - {series: 'share_proxy_device_pods_limited{node="good", device="GPU-b", held_by="none"}', values: 0x29 1 1 0x28}
  - {series: 'share_proxy_device_pods_limited{node="good", device="GPU-b", held_by="kill"}', values: 1x60}
  - {series: 'share_proxy_device_pods_limited{node="good", device="GPU-b", held_by="pending"}', values: 1x60}
  alert_rule_test:
  - {alertname: ShareProxyLimitNotHeld, eval_time: 22m, exp_alerts: []}
  - alertname: ShareProxyLimitNotHeld
    eval_time: 31m
    exp_alerts:
    - exp_labels: {node: bad, device: GPU-a, severity: warning}
      exp_annotations:
        summary: Device GPU-a on bad has a pod whose memory limit nothing holds, so it can take its neighbours' memory. Run share-proxy status there.
- name: idle holders, while a pod waits from minute 20 to minute 45
  interval: 1m
  input_series:
  - &offered {series: 'share_proxy_slots{node="a", resource="nvidia.com/sharedgpu", health="healthy"}', values: 4x60}
  - {series: 'share_proxy_slots{node="b", resource="nvidia.com/sharedgpu", health="healthy"}', values: 4x60}
  - &asks {series: 'kube_pod_container_resource_requests{namespace="web", pod="new", container="main", resource="nvidia_com_sharedgpu"}', values: 1x60}
  - &waits {series: 'kube_pod_status_unschedulable{namespace="web", pod="new"}', values: _x20 1x24 stale}
  # Two pods of one namespace give one alert. The second has two cards.
  - &idle {series: 'share_proxy_pod_idle_seconds{namespace="lab", pod="one", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_memory_booked_bytes{namespace="lab", pod="one", device="GPU-a"}', values: 1024x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="lab", pod="two", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="lab", pod="two", device="GPU-b"}', values: 9000+60x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="class", pod="one", device="GPU-a"}', values: 3600+60x60}
  # None of these pods is known to be idle on all its cards for an hour.
  - {series: 'share_proxy_pod_idle_seconds{namespace="briefly", pod="one", device="GPU-a"}', values: 0+60x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="briefly-on-one", pod="one", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="briefly-on-one", pod="one", device="GPU-b"}', values: 0+60x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="busy-on-one", pod="one", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_utilization_ratio{namespace="busy-on-one", pod="one", device="GPU-b"}', values: 0.5x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="only-booking-known", pod="one", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_memory_booked_bytes{namespace="only-booking-known", pod="one", device="GPU-b"}', values: 1024x60}
  - {series: 'share_proxy_pod_idle_seconds{namespace="only-use-known", pod="one", device="GPU-a"}', values: 3600+60x60}
  - {series: 'share_proxy_pod_memory_used_bytes{namespace="only-use-known", pod="one", device="GPU-b"}', values: 0x60}
  # The proxy does not know this pod's name, so there is no owner to ask.
  - {series: 'share_proxy_pod_idle_seconds{pod="0b7e6a52", device="GPU-a"}', values: 3600+60x60}
  alert_rule_test:
  - {alertname: ShareProxyIdleWhilePodsWait, eval_time: 34m, exp_alerts: []}
  - alertname: ShareProxyIdleWhilePodsWait
    eval_time: 36m
    exp_alerts:
    - exp_labels: {namespace: lab, severity: warning}
      exp_annotations:
        summary: Namespace lab has 2 pod(s) idle on their cards for over an hour, while others wait for a card. Run kubectl share-proxy top -A --idle 1h, and ask the owners to end them.
    - exp_labels: {namespace: class, severity: warning}
      exp_annotations:
        summary: Namespace class has 1 pod(s) idle on their cards for over an hour, while others wait for a card. Run kubectl share-proxy top -A --idle 1h, and ask the owners to end them.
  - {alertname: ShareProxyIdleWhilePodsWait, eval_time: 46m, exp_alerts: []}
- name: an init container waits for a name of many words
  interval: 1m
  input_series:
  - *idle
  - *waits
  - {series: 'share_proxy_slots{resource="gpu.my--lab.example.com/MIG-1g.10gb_a.b-c-d"}', values: 4x60}
  # kube-state-metrics writes these two alike, which must not break the rule.
  - {series: 'share_proxy_slots{resource="example.com/a-b"}', values: 4x60}
  - {series: 'share_proxy_slots{resource="example.com/a.b"}', values: 4x60}
  - {series: 'kube_pod_init_container_resource_requests{namespace="web", pod="new", resource="gpu_my__lab_example_com_MIG_1g_10gb_a_b_c_d"}', values: 1x60}
  alert_rule_test:
  - alertname: ShareProxyIdleWhilePodsWait
    eval_time: 36m
    exp_alerts:
    - exp_labels: {namespace: lab, severity: warning}
      exp_annotations:
        summary: Namespace lab has 1 pod(s) idle on their cards for over an hour, while others wait for a card. Run kubectl share-proxy top -A --idle 1h, and ask the owners to end them.
- name: there is no kube-state-metrics
  interval: 1m
  input_series: [*offered, *idle]
  alert_rule_test: &silent
  - {alertname: ShareProxyIdleWhilePodsWait, eval_time: 36m, exp_alerts: []}
- name: no holder is idle
  interval: 1m
  input_series: [*offered, *asks, *waits]
  alert_rule_test: *silent
- name: the pod that asks for a card is scheduled, and its namesake in another namespace waits
  interval: 1m
  input_series:
  - *offered
  - *idle
  - *asks
  - {series: 'kube_pod_status_unschedulable{namespace="other", pod="new"}', values: 1x60}
  alert_rule_test: *silent
- name: the pod that waits asks for a CPU, for other plugins' resources, and for none of ours
  interval: 1m
  input_series:
  - *offered
  - *idle
  - *waits
  - {series: 'kube_pod_container_resource_requests{namespace="web", pod="new", resource="cpu"}', values: 1x60}
  - {series: 'kube_pod_container_resource_requests{namespace="web", pod="new", resource="nvidia_com_gpu"}', values: 1x60}
  - {series: 'kube_pod_container_resource_requests{namespace="web", pod="new", resource="nvidia_com_sharedgpu_big"}', values: 1x60}
  - {series: 'kube_pod_container_resource_requests{namespace="web", pod="new", resource="nvidia_com_sharedgpu"}', values: 0x60}
  - {series: 'kube_pod_init_container_resource_requests{namespace="web", pod="new", resource="nvidia_com_sharedgpu"}', values: 0x60}
  - {series: 'kube_pod_container_resource_requests{namespace="web", pod="running", resource="nvidia_com_sharedgpu"}', values: 1x60}
  alert_rule_test: *silent
# The controller's alerts. Here the leader changes after 10 minutes, and from 20 minutes on no replica answers.
- interval: 1m
  input_series:
  - {series: 'up{pod="a", container="share-proxy-controller"}', values: 1x9 0x50}
  - {series: 'up{pod="b", container="share-proxy-controller"}', values: 1x19 0x40}
  - {series: 'leader_election_master_status{pod="a", name="share-proxy-controller"}', values: 1x9 stale}
  - {series: 'leader_election_master_status{pod="b", name="share-proxy-controller"}', values: _x12 1x7 stale}
  - {series: 'leader_election_master_status{pod="c", name="other"}', values: 1x60}
  alert_rule_test:
  - {alertname: ShareProxyControllerHasNoLeader, eval_time: 16m, exp_alerts: []}
  - {alertname: ShareProxyControllerHasNoLeader, eval_time: 22m, exp_alerts: []}
  - {alertname: ShareProxyDown, eval_time: 32m, exp_alerts: []}
  - alertname: ShareProxyControllerHasNoLeader
    eval_time: 32m
    exp_alerts: &noLeader
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of share-proxy-controller leads, so no room is made, and new GPU pods under a quota wait. Read its pods' events and logs.
- interval: 1m
  input_series:
  - {series: 'up{container="share-proxy-controller"}', values: 1x60}
  - {series: 'leader_election_master_status{name="share-proxy-controller"}', values: 1x19 0x40}
  alert_rule_test:
  - {alertname: ShareProxyControllerHasNoLeader, eval_time: 32m, exp_alerts: *noLeader}
- interval: 1m
  input_series:
  - {series: 'controller_runtime_reconcile_errors_total{container="share-proxy-controller", controller="room"}', values: 0x19 0+1x40}
  - {series: 'controller_runtime_reconcile_errors_total{container="share-proxy-controller", controller="quota"}', values: 0x36 50x20}
  alert_rule_test:
  - {alertname: ShareProxyControllerFailing, eval_time: 32m, exp_alerts: []}
  - alertname: ShareProxyControllerFailing
    eval_time: 40m
    exp_alerts:
    - exp_labels: {controller: room, severity: warning}
      exp_annotations:
        summary: The part room of share-proxy-controller keeps failing. Read the leader's log.
- interval: 1m
  input_series:
  - {series: 'share_proxy_controller_overdue_nodes{pod="leader"}', values: 0x9 1 1 0x7 2x40}
  - {series: 'share_proxy_controller_overdue_nodes{pod="standby"}', values: 0x60}
  - {series: 'share_proxy_controller_capped_pods{pod="leader"}', values: 0x9 1 1 0x7 3x40}
  - {series: 'share_proxy_controller_capped_pods{pod="standby"}', values: 0x60}
  - {series: 'share_proxy_controller_quota_faulty_quotas{pod="leader"}', values: 0x9 1 1 0x7 4x40}
  - {series: 'share_proxy_controller_quota_faulty_quotas{pod="standby"}', values: 0x60}
  alert_rule_test:
  - {alertname: ShareProxyTaintOverdue, eval_time: 11m, exp_alerts: []}
  - alertname: ShareProxyTaintOverdue
    eval_time: 32m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The taint share-proxy.io/reserved is past its deadline on 2 node(s), which take no new pod. kubectl share-proxy status names them.
  - {alertname: ShareProxyEvictionCapReached, eval_time: 11m, exp_alerts: []}
  - alertname: ShareProxyEvictionCapReached
    eval_time: 32m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The cap on evictions keeps 3 pod(s) waiting, for which room could be made. Read the Events EvictedForRoom before you raise it.
  - {alertname: ShareProxyQuotaFaulty, eval_time: 11m, exp_alerts: []}
  - alertname: ShareProxyQuotaFaulty
    eval_time: 32m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Of the quotas of GPU memory, 4 are invalid or not enforced. Read the Events InvalidQuota and QuotaNotEnforced.
# This cluster lacks the controller, and has another one that fails.
- interval: 1m
  input_series:
  - {series: 'up{node="good", container="share-proxy"}', values: 1x60}
  - {series: 'up{container="controller"}', values: 1x60}
  - {series: 'leader_election_master_status{name="other"}', values: 0x60}
  - {series: 'controller_runtime_reconcile_errors_total{container="controller", controller="room"}', values: 0+1x60}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 50m, exp_samples: []}
