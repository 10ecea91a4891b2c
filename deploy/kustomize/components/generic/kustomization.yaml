# Adds generic-device-plugin to the pod. It offers each render node as example.com/render.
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
          # The proxy cannot tell whether a node has devices for this plugin, so it must never be idle.
          # List this component after those of other plugins.
          initContainers:
          - name: share-proxy
            env:
            - {name: SHARE_PROXY_SERVES_NVIDIA, $patch: delete}
            - {name: SHARE_PROXY_SERVES_AMD, $patch: delete}
            - {name: SHARE_PROXY_SERVES_INTEL, $patch: delete}
          containers:
          - name: generic
            image: ghcr.io/squat/generic-device-plugin:2cc50b0
            # Without a count: the proxy does the sharing.
            args:
            - --domain=example.com
            - '--device={name: render, groups: [{paths: [{path: /dev/dri/renderD*}]}]}'
            resources:
              requests: {cpu: 10m, memory: 16Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
            - {name: dri, mountPath: /dev/dri, readOnly: true}
          volumes:
          - name: dri
            hostPath: {path: /dev/dri, type: Directory}
