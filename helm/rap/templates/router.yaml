{{- if eq .Values.mode "cluster" }}
{{- $name := include "rap.name" . }}
{{- $count := int .Values.shard.count }}
{{- $args := list "router" (printf "--fetcher=%s-fetcher.%s.svc:7070" $name .Release.Namespace) }}
{{- range until $count }}
{{- $args = append $args (printf "--shard=%s-shard-%d-of-%d.%s.svc:7070" $name . $count $.Release.Namespace) }}
{{- end }}
{{- $router := dict "root" . "component" "router" "suffix" "-router" "args" $args }}
{{ include "rap.deployment" $router }}
---
{{ include "rap.disruptionBudget" $router }}
---
{{ include "rap.headlessService" $router }}
{{- end }}
