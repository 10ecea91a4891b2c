{{- /* Helm may take over an object that the sync Job has made. Without the null, Helm 3 would leave it to be deleted with its owner. */ -}}
{{- regexReplaceAll `(?m)^  labels:\r?\n    share-proxy\.io/generated:` (.Values.manifests | default "") "  ownerReferences: null\n${0}" }}
