{{- if not (or (.Values.postgres).url .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "fleetgate.name" . }}
  labels: {{- include "fleetgate.labels" . | nindent 4 }}
  annotations:
    # It holds freezes and idempotency keys, which no cloud can give back.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.persistence.size }}
{{- end }}
