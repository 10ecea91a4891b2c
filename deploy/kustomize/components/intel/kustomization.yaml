# Adds Intel's GPU plugin to the pod. For any other plugin, copy the component generic: take its container
# and volumes from its own DaemonSet, and mount the vendor volume as its plugin directory.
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
          nodeSelector:
            kubernetes.io/arch: amd64
          initContainers:
          - name: share-proxy
            env:
            - {name: SHARE_PROXY_SERVES_INTEL, value: "true"}
          containers:
          - name: intel
            image: docker.io/intel/intel-gpu-plugin:0.36.0
            # The proxy does the sharing.
            args: [-shared-dev-num=1]
            env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # After a restart of the proxy, Intel's plugin can stay up without serving its cards.
            livenessProbe:
              httpGet: {path: /livez/vendor/gpu.intel.com, port: 9410}
              periodSeconds: 5
              timeoutSeconds: 5
            resources:
              requests: {cpu: 40m, memory: 45Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
            - {name: dri, mountPath: /dev/dri, readOnly: true}
            - {name: drm, mountPath: /sys/class/drm, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
          volumes:
          - name: dri
            hostPath: {path: /dev/dri, type: Directory}
          - name: drm
            hostPath: {path: /sys/class/drm, type: Directory}
          - name: cdi
            hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
