{{- $settings := include "fleetgate.settings" . | fromJson }}
{{- $postgres := (.Values.postgres).url }}
{{- $replicas := .Values.replicas | default 1 | int }}
{{- if and (gt $replicas 1) (not $postgres) }}
{{- fail "several `replicas` need PostgreSQL, since only one gateway can use a volume; set postgres.url" }}
{{- end }}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey $settings "tls") }}
{{- /* What takes a new pod: the gateway reloads its other settings, and EKS gives a pod its role at creation. */}}
{{- $atStart := list $settings.max_connections .Values.serviceAccount.annotations }}
{{- $annotations := dict }}
{{- if $postgres }}
{{- $atStart = append $atStart $settings.replica }}
{{- /* Cluster Autoscaler would otherwise keep a node for the sake of an emptyDir. */}}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "data" }}
{{- end }}
{{- $_ := set $annotations "fleetgate/read-at-start" (toJson $atStart | sha256sum) -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (include "fleetgate.name" .) }}
{{- if and $live (not .Values.maintenance) }}
{{- if eq (empty $postgres) (contains `"emptyDir"` (toJson $live.spec.template.spec.volumes)) }}
{{- fail "this would change between a volume and PostgreSQL, and leave the state behind; move it in `maintenance`" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
spec:
  {{- if and $postgres (not .Values.maintenance) }}
  replicas: {{ $replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  {{- else }}
  # One gateway owns a database file, and maintenance begins only when every gateway has stopped.
  replicas: 1
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "fleetgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "fleetgate.labels" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge $annotations .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "fleetgate.serviceAccount" . }}
      # It never calls Kubernetes. IRSA and Pod Identity mount tokens of their own.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- if .Values.maintenance }}
      # As process 1, `sleep` ignores SIGTERM.
      terminationGracePeriodSeconds: 1
      {{- else if $postgres }}
      # The pause before the stop, and up to 30 seconds to hand over.
      terminationGracePeriodSeconds: 45
      {{- end }}
      {{- if $postgres }}
      {{- /* By revision, or an update would spread new pods around those that are about to leave. */}}
      {{- $own := dict "matchLabels" (include "fleetgate.selector" . | fromYaml) }}
      {{- $own = dict "labelSelector" $own "matchLabelKeys" (list "pod-template-hash") }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ ternary . (merge (dict) . $own) (hasKey . "labelSelector") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: fleetgate
          image: "{{ required "set image.repository to an image built from the Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if .Values.maintenance }}
          command: [sleep, infinity]
          {{- else }}
          args: [serve]
          {{- if $postgres }}
          # The gateway closes its ports at SIGTERM, so the Service must have dropped the pod by then.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          {{- end }}
          {{- end }}
          # As variables, so that `check` and `backup` in the pod need no flags.
          env:
            - { name: FLEETGATE_CONFIG, value: /settings/fleetgate.toml }
            {{- if $postgres }}
            - { name: FLEETGATE_REPLICA_ADDRESS, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            {{- else }}
            - { name: FLEETGATE_DATABASE, value: /data/fleetgate.db }
            {{- end }}
            {{- if .Values.maintenance }}
            # `restore` makes a copy there, and nothing else can be written to.
            - { name: TMPDIR, value: /data }
            {{- end }}
            - { name: FLEETGATE_LISTEN, value: "{{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8080" }
            {{- range .Values.env }}
            {{- if and $postgres (eq .name "FLEETGATE_DATABASE") }}
            {{- fail "FLEETGATE_DATABASE would outrank postgres.url; remove it from `env`" }}
            {{- end }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - { name: api, containerPort: 8080 }
            {{- if $postgres }}
            - { name: replica, containerPort: {{ int $settings.replica.port }} }
            {{- end }}
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          {{- if not .Values.maintenance }}
          startupProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ $scheme }} }
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # None has a subPath, which the kubelet would never update.
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: settings, mountPath: /settings, readOnly: true }
            {{- if $postgres }}
            - { name: postgres, mountPath: /postgres, readOnly: true }
            {{- end }}
            {{- range $index, $name := .Values.secrets }}
            - { name: secret-{{ $index }}, mountPath: /secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        {{- if $postgres }}
        # Only for backups on their way in or out.
        - name: data
          emptyDir: {}
        - name: postgres
          projected:
            defaultMode: {{ 0o440 }}
            sources:
              - secret: { name: {{ quote $postgres.name }}, items: [{ key: {{ quote $postgres.key }}, path: url }] }
              {{- with .Values.postgres.ca }}
              - {{ untitle .kind }}: { name: {{ quote .name }}, items: [{ key: {{ quote .key }}, path: ca.crt }] }
              {{- end }}
        {{- else }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "fleetgate.name" .) }}
        {{- end }}
        - name: settings
          configMap: { name: {{ include "fleetgate.name" . }} }
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $name }}, defaultMode: {{ 0o440 }} }
        {{- end }}
