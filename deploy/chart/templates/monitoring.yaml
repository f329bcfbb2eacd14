{{- $settings := include "fleetgate.settings" . | fromJson }}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if and $settings.clients (not .token) }}{{ fail "/metrics needs a token; set serviceMonitor.token" }}{{ end }}
{{- if and $settings.tls (not .tlsConfig) }}
{{- fail "Prometheus cannot verify the gateway by its pod's address; set serviceMonitor.tlsConfig.serverName" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fleetgate.name" $ }}
  labels: {{ merge (include "fleetgate.labels" $ | fromYaml) .labels | toJson }}
spec:
  # Its value is `fleetgate`, which is the job that the alert rules name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "fleetgate.selector" $ | nindent 6 }}
  endpoints:
    - port: api
      scheme: {{ ternary "https" "http" (hasKey $settings "tls") }}
      {{- with .token }}
      authorization: { credentials: {{ toJson . }} }
      {{- end }}
      {{- with .tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{ merge (include "fleetgate.labels" . | fromYaml) .Values.alerts.labels | toJson }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
