{{- define "share-proxy.container" -}}
{{- $nvidia := .Values.vendors.nvidia -}}
{{- $security := .Values.securityContext | default dict | deepCopy -}}
{{- if and $nvidia.enabled $nvidia.hardenedToolkit }}{{ include "share-proxy.addSysAdmin" $security }}{{ end -}}
{{- if (.Values.usage).drm }}{{ include "share-proxy.reachProcesses" (list $security "SYS_PTRACE" "DAC_READ_SEARCH") }}{{ end -}}
{{- if (.Values.overuse).enabled }}{{ include "share-proxy.reachProcesses" (list $security "KILL") }}{{ end -}}
- name: share-proxy
  {{- include "share-proxy.image" . | nindent 2 }}
  {{- if not .Values.standalone }}
  # A native sidecar: it starts before the vendor's plugin and stops after it.
  restartPolicy: Always
  {{- end }}
  args: [run]
  env:
  - name: SHARE_PROXY_NODE_NAME
    valueFrom:
      fieldRef: {fieldPath: spec.nodeName}
  - {name: SHARE_PROXY_CONFIG, value: /etc/share-proxy/config.yaml}
  - {name: SHARE_PROXY_STATE_DIR, value: /var/lib/share-proxy}
  {{- if not (include "share-proxy.hasOtherPlugin" .) }}
  # On a node without a GPU of the vendors that it serves, the proxy is ready and idle.
  {{- range $name, $vendor := .Values.vendors }}
  {{- if $vendor.enabled }}
  - {name: SHARE_PROXY_SERVES_{{ upper $name }}, value: "true"}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- if $nvidia.enabled }}
  # NVIDIA's container runtime then adds the driver's library. No GPU resource is taken.
  - {name: NVIDIA_VISIBLE_DEVICES, value: all}
  - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
  {{- end }}
  {{- if .Values.standalone }}
  - {name: SHARE_PROXY_VENDOR_DIR, value: /var/lib/kubelet/device-plugins/share-proxy}
  - {name: SHARE_PROXY_VENDOR_ENDPOINT_DIR, value: /var/lib/kubelet/device-plugins}
  {{- end }}
  {{- if not (.Values.podWatch).enabled }}
  - {name: SHARE_PROXY_WATCH_PODS, value: "false"}
  {{- end }}
  {{- if (.Values.usage).enabled }}
  - {name: SHARE_PROXY_USAGE, value: "true"}
  {{- end }}
  {{- if (.Values.usage).podMetrics }}
  - {name: SHARE_PROXY_POD_METRICS, value: "true"}
  {{- end }}
  {{- if (.Values.podStatus).enabled }}
  - {name: SHARE_PROXY_POD_STATUS, value: "true"}
  {{- end }}
  {{- if (.Values.memoryLimit).enabled }}
  - {name: SHARE_PROXY_CGROUP_DIR, value: /host/cgroup}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  ports:
  - {name: http, containerPort: 9410}
  startupProbe:
    httpGet: {path: /startupz, port: http}
    periodSeconds: 1
    failureThreshold: 60
  livenessProbe:
    httpGet: {path: /livez, port: http}
    timeoutSeconds: 5
  readinessProbe:
    httpGet: {path: /readyz, port: http}
    periodSeconds: 5
    timeoutSeconds: 5
  resources: {{- .Values.resources | default dict | toYaml | nindent 4 }}
  securityContext: {{- include "share-proxy.securityContext" $security | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
  {{- if not .Values.standalone }}
  - {name: vendor, mountPath: /var/run/share-proxy}
  {{- end }}
  - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
  - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
  - {name: config, mountPath: /etc/share-proxy, readOnly: true}
  - {name: state, mountPath: /var/lib/share-proxy}
  - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  {{- if eq (include "share-proxy.listStrategy" $nvidia) "volume-mounts" }}
  # Such a toolkit takes this for a request of the driver's library.
  - {name: all-gpus, mountPath: /var/run/nvidia-container-devices/all, readOnly: true}
  {{- end }}
  {{- if (.Values.dra).enabled }}
  - {name: dra-registry, mountPath: /var/lib/kubelet/plugins_registry}
  - {name: dra-plugin, mountPath: /var/lib/kubelet/plugins/share-proxy.io}
  - {name: cdi, mountPath: /var/run/cdi}
  {{- end }}
  {{- if (.Values.memoryLimit).dmem }}
  - {name: cgroup, mountPath: /host/cgroup}
  {{- else if (.Values.memoryLimit).enabled }}
  # Under cgroup v1 each controller is a mount of its own, which only recursiveReadOnly makes read-only.
  - {name: cgroup, mountPath: /host/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "share-proxy.waitForToolkit" -}}
- name: wait-for-toolkit
  {{- include "share-proxy.image" . | nindent 2 }}
  args: [wait-for-toolkit]
  resources: {{- .Values.resources | default dict | toYaml | nindent 4 }}
  securityContext: {{- .Values.securityContext | default dict | include "share-proxy.securityContext" | nindent 4 }}
  volumeMounts:
  - {name: validations, mountPath: /run/nvidia/validations, readOnly: true, mountPropagation: HostToContainer}
{{- end -}}
