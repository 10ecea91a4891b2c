{{- define "share-proxy.container" -}}
- name: share-proxy
  image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
  {{- with .Values.image.pullPolicy }}
  imagePullPolicy: {{ . }}
  {{- end }}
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
  {{- if .Values.vendors.nvidia.enabled }}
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
  resources: {{- toYaml .Values.resources | nindent 4 }}
  securityContext: {{- toYaml .Values.securityContext | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
  {{- if not .Values.standalone }}
  - {name: vendor, mountPath: /var/run/share-proxy}
  {{- end }}
  - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
  - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
  - {name: config, mountPath: /etc/share-proxy, readOnly: true}
  - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
