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

{{/* The settings as JSON. Ports and the scheme are read from them, so that none is stated twice. */}}
{{- define "fleetgate.settings" -}}
{{- $settings := required "give the settings file with --set-file settings=FILE" .Values.settings | fromToml }}
{{- with $settings.Error }}{{ fail (printf "`settings` is not TOML: %s" .) }}{{ end }}
{{- if not (or $settings.clients $settings.anonymous_role) }}
{{- fail "`settings` has no [clients]; add some, or name the role that everyone gets in `anonymous_role`" }}
{{- end }}
{{- toJson $settings }}
{{- end }}
