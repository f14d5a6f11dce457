apiVersion: v1
kind: Service
metadata:
  {{- include "rap.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "rap.selector" . | nindent 4 }}
  # Jobs have no port of this name, so they are left out.
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "rap.metadata" (list $ "") | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rap.serverSelector" (dict "root" $ "component" "metrics") | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "rap.metadata" (list $ "-dashboard") | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
data:
  rap.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
