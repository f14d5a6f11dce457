{{- if eq .Values.mode "cluster" }}
{{- range $count := list (int .Values.shard.count) (int .Values.shard.standbyCount) }}
{{- range $index := until $count }}
{{- $id := printf "%d-of-%d" $index $count }}
{{- $args := list "shard" (printf "--shard=%d/%d" $index $count) "--data-dir=/var/lib/rap/shard" }}
{{- $mounts := list (dict "name" "data" "mountPath" "/var/lib/rap") }}
{{- $shard := dict "root" $ "component" "shard" "shard" $id "suffix" (printf "-shard-%s" $id) "args" $args "mounts" $mounts }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "rap.metadata" (list $ $shard.suffix) | nindent 2 }}
spec:
  serviceName: {{ include "rap.name" $ }}{{ $shard.suffix }}
  replicas: {{ $.Values.shard.replicas }}
  podManagementPolicy: Parallel
  # Routers must find a new replica in DNS before the next one goes.
  minReadySeconds: 40
  # A volume is only a copy of the catalog.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector:
    matchLabels:
      {{- include "rap.serverSelector" $shard | nindent 6 }}
  template:
    {{- include "rap.serverPod" $shard | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.shard.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $.Values.shard.storage.size }}}
---
{{ include "rap.disruptionBudget" $shard }}
---
{{ include "rap.headlessService" $shard }}
{{- end }}
{{- end }}
{{- end }}
