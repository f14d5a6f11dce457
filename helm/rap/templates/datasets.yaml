{{- range $name, $dataset := .Values.datasets }}
{{- $slug := include "rap.datasetSlug" $name }}
{{- $specs := dict }}
{{- $_ := set $specs "refresh" (include "rap.indexJob" (dict "root" $ "name" $name "dataset" $dataset)) }}
{{- $_ = set $specs "compact" (include "rap.compactJob" (dict "root" $ "name" $name)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so a new spec makes a new one. */}}
  {{- include "rap.metadata" (list $ (printf "-%s-build-%s" $slug (sha256sum $specs.refresh | trunc 6))) | nindent 2 }}
spec:
  {{- $specs.refresh | nindent 2 }}
{{- range $task, $spec := $specs }}
{{- with hasKey $dataset $task | ternary (get $dataset $task) (get $.Values.jobs $task) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "rap.metadata" (list $ (printf "-%s-%s" $slug $task)) | nindent 2 }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      {{- $spec | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
