{{/* The text of the settings file. The chart's keys go first, where they are in no table. */}}
{{- define "fleetgate.settingsFile" -}}
{{- $text := required "give the settings file with --set-file settings=FILE" .Values.settings }}
{{- $given := fromToml $text }}
{{- with $given.Error }}{{ fail (printf "`settings` is not TOML: %s" .) }}{{ end }}
{{- if not (or $given.clients $given.anonymous_role) }}
{{- fail "`settings` has no [clients]; add some, or name the role that everyone gets in `anonymous_role`" }}
{{- end }}
{{- if or $given.database_url_file (contains "://" (toString $given.database)) }}
{{- fail "`settings` goes into a ConfigMap and must not name PostgreSQL; put the URL in a Secret, and set postgres.url" }}
{{- end }}
{{- if (.Values.postgres).url }}
{{- if hasKey $given "database" }}{{ fail "postgres.url replaces `database`; remove that from `settings`" }}{{ end }}
{{- $added := "database_url_file = \"/postgres/url\"\n" }}
{{- if not (hasKey $given "replica") }}
{{- $added = print $added "replica.port = 8081\n" }}
{{- else if has (int $given.replica.port) (list 0 8080) }}
{{- /* TOML lets nothing outside a table add to it. */}}
{{- fail "[replica] in `settings` needs a `port` of its own, such as 8081" }}
{{- end }}
{{- $text = print $added (trimPrefix "\ufeff" $text) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* The settings as JSON. Ports and the scheme are read from them, so that none is stated twice. */}}
{{- define "fleetgate.settings" -}}
{{ include "fleetgate.settingsFile" . | fromToml | toJson }}
{{- end }}
