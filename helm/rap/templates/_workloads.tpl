{{/* Each takes what rap.serverPod does, and `suffix`, the end of its name. */}}

{{- define "rap.deployment" -}}
{{- $values := get .root.Values .component -}}
{{- $scaling := $values.autoscaling | default dict -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rap.metadata" (list .root .suffix) | nindent 2 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ $values.replicas | default 1 }}
  {{- end }}
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "rap.serverSelector" . | nindent 6 }}
  template:
    {{- include "rap.serverPod" . | nindent 4 }}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "rap.metadata" (list .root .suffix) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "rap.name" .root }}{{ .suffix }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}
{{- end }}
{{- end }}

{{- define "rap.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rap.metadata" (list .root .suffix) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rap.serverSelector" . | nindent 6 }}
{{- end }}

{{/* Its name resolves to every ready replica, and routers balance over those. */}}
{{- define "rap.headlessService" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "rap.metadata" (list .root .suffix) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "rap.serverSelector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
{{- end }}
