# Adds AMD's device plugin to the pod.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |-
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: share-proxy, namespace: share-proxy}
    spec:
      template:
        spec:
          # This list replaces the base's.
          tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
          - {key: share-proxy.io/reserved, operator: Exists, effect: NoSchedule}
          initContainers:
          - name: share-proxy
            env:
            - {name: SHARE_PROXY_SERVES_AMD, value: "true"}
          containers:
          - name: amd
            image: docker.io/rocm/k8s-device-plugin:1.31.0.10
            resources:
              requests: {cpu: 10m, memory: 32Mi}
            securityContext:
              # As in AMD's own manifest. The kernel shows the KFD topology only to a container that may
              # open the cards, and without it the plugin drops every partition but the first.
              privileged: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
            - {name: sys, mountPath: /sys}
          volumes:
          - name: sys
            hostPath: {path: /sys, type: Directory}
