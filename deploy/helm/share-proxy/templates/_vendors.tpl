{{/* Each plugin takes the volume named vendor for the kubelet's directory, and finds the proxy there. */}}

{{- define "share-proxy.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{- define "share-proxy.nvidia" -}}
{{- $env := .env -}}
{{- $security := include "share-proxy.confined" . | fromYaml -}}
{{- if ne .migStrategy "none" -}}
{{- $env = concat (list (dict "name" "MIG_STRATEGY" "value" .migStrategy) (dict "name" "NVIDIA_MIG_MONITOR_DEVICES" "value" "all")) $env -}}
{{- $_ := set $security "allowPrivilegeEscalation" true -}}
{{- $_ = set $security.capabilities "add" (list "SYS_ADMIN") -}}
{{- end -}}
- name: vendor
  image: {{ .image | quote }}
  command: [nvidia-device-plugin]
  {{- with $env }}
  env: {{- toYaml . | nindent 2 }}
  {{- end }}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  securityContext: {{- mergeOverwrite $security .securityContext | toYaml | nindent 4 }}
  volumeMounts:
  - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
  {{- with .volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "share-proxy.amd" -}}
- name: amd
  image: {{ .image | quote }}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  securityContext: {{- mergeOverwrite (omit (include "share-proxy.confined" . | fromYaml) "readOnlyRootFilesystem") .securityContext | toYaml | nindent 4 }}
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
  resources:
    requests: {cpu: 40m, memory: 45Mi}
  securityContext: {{- mergeOverwrite (include "share-proxy.confined" . | fromYaml) .securityContext | toYaml | nindent 4 }}
  volumeMounts:
  - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
  - {name: dri, mountPath: /dev/dri, readOnly: true}
  - {name: drm, mountPath: /sys/class/drm, readOnly: true}
  - {name: cdi, mountPath: /var/run/cdi}
{{- end -}}
