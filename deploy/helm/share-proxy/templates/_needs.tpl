{{/*
The config's offers on this release's plugins, as a JSON list. Each has its place, via, overuse, memoryLimit,
whether a request can be too large for it (bounded), and the vendors that its rule takes devices from.
What is not a valid config is left to the check Job.
*/}}
{{- define "share-proxy.offers" -}}
{{- $config := dict -}}
{{- /* fromYaml reads only the first document, which may be an empty one. */ -}}
{{- $text := include "share-proxy.config" . | trimPrefix "\ufeff" | replace "\r\n" "\n" | replace "\r" "\n" -}}
{{- range regexSplit `(?m)^---(\s|$)` $text -1 -}}
{{- $document := fromYaml . -}}
{{- if hasKey $document "rules" }}{{ $config = $document }}{{ end -}}
{{- end -}}
{{- $offers := list -}}
{{- range $i, $rule := include "share-proxy.items" $config.rules | fromJsonArray -}}
{{- if kindIs "map" $rule -}}
{{- $vendors := include "share-proxy.vendorsOf" (list $ $rule.from) | fromJsonArray -}}
{{- range $j, $offer := include "share-proxy.items" $rule.offer | fromJsonArray -}}
{{- if and $vendors (kindIs "map" $offer) -}}
{{- $offers = append $offers (dict "rule" (printf "rules[%d]" $i) "place" (printf "rules[%d].offer[%d]" $i $j) "vendors" $vendors
      "via" (toString $rule.via | trim) "overuse" ($offer.overuse | default "report" | toString | trim) "memoryLimit" (not (empty $offer.memoryLimit))
      "bounded" (not (empty (or $offer.maxPerContainer $offer.memoryUnit)))) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $offers -}}
{{- end -}}

{{/* A value as a JSON list. In a config, a single item stands for a list of one. */}}
{{- define "share-proxy.items" -}}
{{- ternary . (list .) (kindIs "slice" .) | toJson -}}
{{- end -}}

{{/*
Takes the root and a rule's from. Lists, as JSON, those of nvidia, amd and intel whose devices the rule takes in this
release, and "other" for any it cannot tell. One config can serve a release for each vendor, so the list may be empty.
*/}}
{{- define "share-proxy.vendorsOf" -}}
{{- $values := (first .).Values -}}
{{- $domains := dict "nvidia" "nvidia.com/" "amd" "amd.com/" "intel" "gpu.intel.com/" -}}
{{- $plugins := list -}}
{{- range $vendor, $_ := $domains -}}
{{- if or (index $values.vendors $vendor).enabled (and $values.standalone (eq $vendor "nvidia")) }}{{ $plugins = append $plugins $vendor }}{{ end -}}
{{- end -}}
{{- $otherPlugin := include "share-proxy.hasOtherPlugin" (first .) -}}
{{- $vendors := list -}}
{{- range include "share-proxy.items" (last .) | fromJsonArray -}}
{{- $pattern := toString . | trim -}}
{{- $named := "other" -}}
{{- range $vendor, $domain := $domains }}{{ if hasPrefix $domain $pattern }}{{ $named = $vendor }}{{ end }}{{ end -}}
{{- if eq $pattern "*" }}{{ $vendors = concat $vendors $plugins }}{{ end -}}
{{- if or (eq $named "other") (has $named $plugins) $otherPlugin }}{{ $vendors = append $vendors $named }}{{ end -}}
{{- end -}}
{{- toJson $vendors -}}
{{- end -}}

{{/*
Refuses a release that lacks a value which its config or another value needs, and names them all. The chart sets none
by itself: each is a privilege, and dropping "via: dra" from a config must not take the driver from under running pods.
*/}}
{{- define "share-proxy.checkNeeds" -}}
{{- /* Each value that is needed, with the first reason. */ -}}
{{- $needs := dict -}}
{{- range include "share-proxy.offers" . | fromJsonArray -}}
{{- $drm := or (has "amd" .vendors) (has "intel" .vendors) -}}
{{- if eq .via "dra" -}}
{{- $needs = merge $needs (dict "dra.enabled" (printf "the config's %s has \"via: dra\"" .rule)) -}}
{{- end -}}
{{- if has .overuse (list "kill" "reclaim") -}}
{{- $why := printf "the config's %s has \"overuse: %s\"" .place .overuse -}}
{{- $needs = merge $needs (dict "usage.enabled" $why "overuse.enabled" $why) -}}
{{- if $drm }}{{ $needs = merge $needs (dict "usage.drm" (print $why " on AMD's or Intel's cards")) }}{{ end -}}
{{- else if and .memoryLimit (eq .overuse "report") -}}
{{- $why := printf "the config's %s has a memoryLimit that no kill holds" .place -}}
{{- $needs = merge $needs (dict "memoryLimit.enabled" $why) -}}
{{- if $drm }}{{ $needs = merge $needs (dict "memoryLimit.dmem" (print $why " on AMD's or Intel's cards")) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- if (.Values.controller).enabled -}}
{{- $_ := set $needs "podStatus.enabled" "controller.enabled needs to know which pod is on which card" -}}
{{- end -}}
{{- if or (.Values.podStatus).enabled (.Values.controller).enabled -}}
{{- $_ := set $needs "podWatch.enabled" "podStatus.enabled needs to know the node's pods" -}}
{{- $_ = set $needs "admissionPolicy.enabled" "podStatus.enabled would otherwise let each proxy change any pod" -}}
{{- end -}}
{{- $settings := list -}}
{{- $reasons := list -}}
{{- range $value, $why := $needs -}}
{{- $path := splitList "." $value -}}
{{- if not (get (get $.Values.AsMap (first $path) | default dict) (last $path)) -}}
{{- $settings = append $settings (printf "%s=true" $value) -}}
{{- $reasons = append $reasons $why -}}
{{- end -}}
{{- end -}}
{{- if $settings -}}
{{- fail (printf "set %s, because %s" (join "," $settings) (uniq $reasons | join ", and ")) -}}
{{- end -}}
{{- end -}}
