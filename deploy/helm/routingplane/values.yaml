image:
  # Required. Build the image from deploy/Dockerfile, and push it to your own registry.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullSecrets: []

# Required. A Secret with DATABASE_URL, REDIS_URL and SECRET_KEY. Each of its keys becomes a variable, so providers'
# keys go there too.
existingSecret: ""

# Other settings, by the names in docs/settings.md. They win over those that the chart sets.
env: {}

# An existing service account, such as one that a cloud gives model permissions to.
serviceAccountName: ""

web:
  replicas: 2
  # Processes in each pod. Give each a core.
  workers: 1
  # How long a stopping pod lets open calls and streams run. It stops as soon as they have ended.
  drainSeconds: 600
  # How long a stopping pod still takes new requests, while load balancers learn that it is going.
  deregisterSeconds: 10
  resources:
    requests: {cpu: 500m, memory: 512Mi}

worker:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}

migration:
  resources:
    requests: {cpu: 250m, memory: 256Mi}

service:
  type: ClusterIP
  port: 8000
  annotations: {}

ingress:
  # With a host there is an Ingress, and ALLOWED_HOSTS and ROUTINGPLANE_HTTPS are set for it. It must end TLS.
  host: ""
  className: ""
  tlsSecret: ""
  # Your controller must allow bodies of 32 MiB, wait 15 minutes for an answer, and not buffer streams.
  annotations: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
