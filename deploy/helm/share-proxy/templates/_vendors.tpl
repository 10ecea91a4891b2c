{{/* Each plugin takes the volume named vendor for the kubelet's directory, and finds the proxy there. */}}

{{/* Not empty if an extra container is a plugin. The proxy cannot tell whether a node has devices for it. */}}
{{- define "share-proxy.hasOtherPlugin" -}}
{{- range .Values.extraContainers }}{{ range .volumeMounts }}{{ if eq .name "vendor" }}true{{ end }}{{ end }}{{ end -}}
{{- end -}}

{{- define "share-proxy.nvidia" -}}
{{- $env := list -}}
{{- $strategy := include "share-proxy.listStrategy" . -}}
{{- $security := include "share-proxy.confined" . | fromYaml -}}
{{- if ne .migStrategy "none" -}}
{{- $env = list (dict "name" "MIG_STRATEGY" "value" .migStrategy) (dict "name" "NVIDIA_MIG_MONITOR_DEVICES" "value" "all") -}}
{{- end -}}
{{- if ne $strategy "envvar" -}}
{{- $env = append $env (dict "name" "DEVICE_LIST_STRATEGY" "value" $strategy) -}}
{{- end -}}
{{- if hasPrefix "cdi-" $strategy -}}
{{- $env = append $env (dict "name" "NVIDIA_DRIVER_ROOT" "value" (.driverRoot | default "/")) -}}
{{- end -}}
{{- /* The proxy writes this file, and sets nothing in it unless the node has no GPU. The plugin then waits. */ -}}
{{- $ownNames := list -}}
{{- range .env }}{{ $ownNames = append $ownNames .name }}{{ end -}}
{{- if not (has "CONFIG_FILE" $ownNames) -}}
{{- $env = append $env (dict "name" "CONFIG_FILE" "value" "/var/lib/kubelet/device-plugins/nvidia-plugin.yaml") -}}
{{- end -}}
{{- if or (ne .migStrategy "none") (eq $strategy "volume-mounts") .hardenedToolkit -}}
{{- include "share-proxy.addSysAdmin" $security -}}
{{- end -}}
- name: vendor
  image: {{ .image | quote }}
  command: [nvidia-device-plugin]
  {{- with concat $env .env }}
  env: {{- toYaml . | nindent 2 }}
  {{- end }}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  securityContext: {{- mergeOverwrite $security .securityContext | include "share-proxy.securityContext" | nindent 4 }}
  volumeMounts:
  - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
  {{- if hasPrefix "cdi-" $strategy }}
  - {name: driver-root, mountPath: /driver-root, readOnly: true, mountPropagation: HostToContainer}
  - {name: cdi, mountPath: /var/run/cdi}
  {{- end }}
  {{- with .volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "share-proxy.amd" -}}
- name: amd
  image: {{ .image | quote }}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # The kernel shows the KFD topology, and so the partitions, only to a container that may open the cards.
  securityContext: {{- mergeOverwrite (dict "privileged" true "capabilities" (dict "drop" (list "ALL"))) .securityContext | include "share-proxy.securityContext" | nindent 4 }}
  volumeMounts:
  - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
  - {name: sys, mountPath: /sys}
{{- end -}}

{{- define "share-proxy.intel" -}}
- name: intel
  image: {{ .image | quote }}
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
  securityContext: {{- mergeOverwrite (include "share-proxy.confined" . | fromYaml) .securityContext | include "share-proxy.securityContext" | nindent 4 }}
  volumeMounts:
  - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
  - {name: dri, mountPath: /dev/dri, readOnly: true}
  - {name: drm, mountPath: /sys/class/drm, readOnly: true}
  - {name: cdi, mountPath: /var/run/cdi}
{{- end -}}
