{{- $settings := include "fleetgate.settings" . | fromJson }}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey $settings "tls") }}
{{- /* What takes a new pod: the gateway reloads its other settings, and EKS gives a pod its role at creation. */}}
{{- $atStart := list $settings.max_connections .Values.serviceAccount.annotations | toJson | sha256sum -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
spec:
  # One gateway owns the database file.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "fleetgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "fleetgate.labels" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "fleetgate/read-at-start" $atStart) .Values.podAnnotations | toJson }}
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
      containers:
        - name: fleetgate
          image: "{{ required "set image.repository to an image built from the Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if .Values.maintenance }}
          command: [sleep, infinity]
          {{- else }}
          args: [serve]
          {{- end }}
          # As variables, so that `check` and `backup` in the pod need no flags.
          env:
            - { name: FLEETGATE_CONFIG, value: /settings/fleetgate.toml }
            - { name: FLEETGATE_DATABASE, value: /data/fleetgate.db }
            - { name: FLEETGATE_LISTEN, value: "{{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8080" }
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - { name: api, containerPort: 8080 }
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
            {{- range $index, $name := .Values.secrets }}
            - { name: secret-{{ $index }}, mountPath: /secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "fleetgate.name" .) }}
        - name: settings
          configMap: { name: {{ include "fleetgate.name" . }} }
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $name }}, defaultMode: {{ 0o440 }} }
        {{- end }}
