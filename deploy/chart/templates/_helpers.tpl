{{- define "fleetgate.selector" -}}
app.kubernetes.io/name: fleetgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fleetgate.labels" -}}
{{ include "fleetgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The release's name, unless that could be taken for another program's. */}}
{{- define "fleetgate.name" -}}
{{ if contains "fleetgate" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-fleetgate{{ end }}
{{- end }}

{{- define "fleetgate.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "fleetgate.name" .) }}
{{- end }}
