{{- if eq .Values.mode "single" }}
{{- $args := list "serve" (printf "--cache=%v" .Values.single.cache) }}
{{ include "rap.deployment" (dict "root" . "component" "single" "suffix" "" "args" $args) }}
{{- end }}
