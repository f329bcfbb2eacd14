apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
data:
  fleetgate.toml: {{ include "fleetgate.settingsFile" . | toJson }}
