# docs/kubernetes.md in the repository has the steps.

image:
  # Required, since no image is published. Build the repository's Dockerfile.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: the text of the settings file. The chart replaces its `listen` and `database`.
settings: ""
# Names of existing Secrets. Each key is mounted at /secrets/NAME/KEY, for `token_file` and the like.
secrets: []
env: []
envFrom: []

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

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # The token of a client that sees every cloud, as { name: SECRET, key: KEY }.
  token: {}
  # As in a ServiceMonitor's endpoint, for a gateway with `tls`.
  tlsConfig: {}
alerts:
  enabled: false
  labels: {}
