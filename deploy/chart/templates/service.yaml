{{- $settings := include "fleetgate.settings" . | fromJson }}
{{- $ports := list }}
{{- range $name, $autoscaler := $settings.autoscalers }}
{{- $listen := $autoscaler.listen | default "" | trim }}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\]):[1-9][0-9]*$` $listen) }}
{{- fail (printf "autoscaler `%s` cannot be reached from other pods; write its `listen` like \"0.0.0.0:8086\"" $name) }}
{{- end }}
{{- $port := splitList ":" $listen | last }}
{{- if and ($.Values.postgres).url (eq (int $port) (int $settings.replica.port)) }}
{{- fail (printf "autoscaler `%s` has the replicas' port, %s; choose another, or set `port` in [replica]" $name $port) }}
{{- end }}
{{- $ports = append $ports $port }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "fleetgate.selector" . | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.service.port }}, targetPort: api }
    {{- /* By number, so that a new port changes nothing in the pod. */}}
    {{- range uniq $ports }}
    - { name: autoscaler-{{ . }}, port: {{ . }}, targetPort: {{ . }} }
    {{- end }}
