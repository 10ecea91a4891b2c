{{/* "true" if the cluster has no node with the labels of the nodeSelector. Without a cluster, as under helm template, it is nothing. */}}
{{- define "share-proxy.selectsNoNode" -}}
{{- $selector := include "share-proxy.nodeSelector" . | fromJson -}}
{{- $running := lookup "apps/v1" "DaemonSet" .Release.Namespace (include "share-proxy.name" .) -}}
{{- $sameSelector := eq (dig "spec" "template" "spec" "nodeSelector" dict $running | toJson) (toJson $selector) -}}
{{- /* The list of Nodes can be large, so it is not read when the DaemonSet has the answer. */ -}}
{{- if not (and $sameSelector (dig "status" "desiredNumberScheduled" 0 $running)) -}}
{{- $nodes := lookup "v1" "Node" "" "" -}}
{{- $selected := false -}}
{{- range $nodes.items -}}
{{- $labels := .metadata.labels | default dict -}}
{{- $matches := true -}}
{{- range $key, $value := $selector -}}
{{- if not (and (hasKey $labels $key) (eq (get $labels $key) $value)) }}{{ $matches = false }}{{ end -}}
{{- end -}}
{{- $selected = or $selected $matches -}}
{{- end -}}
{{- if and $nodes (not $selected) }}true{{ end -}}
{{- end -}}
{{- end -}}
