{{- /* With one pod, a budget would either do nothing or block every drain. */}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.maintenance) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # Pods that cannot start, as while PostgreSQL is down, must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fleetgate.selector" . | nindent 6 }}
{{- end }}
