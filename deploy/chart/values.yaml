# docs/kubernetes.md in the repository has the steps.

image:
  # Required, since no image is published. Build the repository's Dockerfile.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: the text of the settings file. The chart decides its `listen` and `database`.
settings: ""
# Names of existing Secrets. Each key is mounted at /secrets/NAME/KEY, for `token_file` and the like.
secrets: []
# Read only when the pod starts, so a token here is not revoked until `kubectl rollout restart`.
env: []
envFrom: []

# More than one needs `postgres.url`.
replicas: 1
postgres:
  # The key of an existing Secret that holds the database's URL, as { name: SECRET, key: KEY }. It replaces the volume.
  url: {}
  # The authority for `sslrootcert=/postgres/ca.crt` in the URL, as { kind: Secret or ConfigMap, name: NAME, key: KEY }.
  ca: {}

# For a cluster whose pods have IPv6 addresses.
ipv6: false
# Stops every gateway and runs one idle pod, for `fleetgate state` and for restoring a backup.
maintenance: false

serviceAccount:
  create: true
  # Named after the release when empty. An EKS Pod Identity association names this.
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn
  annotations: {}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# Not used on PostgreSQL.
persistence:
  # Block storage: SQLite does not work over NFS or EFS. The cluster's default class when empty.
  storageClass: ""
  size: 5Gi
  existingClaim: ""

# docs/performance.md gives the memory for a fleet's size.
resources:
  requests: { cpu: 100m, memory: 256Mi }

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Used on PostgreSQL. The chart adds the selector. Nodes that lack one of these labels are not spread over at all.
topologySpreadConstraints:
  - { topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway }
  - { topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway }

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # The token of a client that sees every cloud, as { name: SECRET, key: KEY }. That key must hold only one token.
  token: {}
  # As in a ServiceMonitor's endpoint. Required with `tls`, since Prometheus dials the pod's address.
  tlsConfig: {}
alerts:
  enabled: false
  labels: {}
