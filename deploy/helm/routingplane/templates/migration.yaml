apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "routingplane.name" . }}-migrate
  labels: {{- include "routingplane.labels" . | nindent 4 }}
  annotations:
    # No pod is replaced until this has succeeded. A job that failed stays, so that its log can be read.
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # A migration gives up when it has waited five seconds for a lock, and is safe to run again.
  backoffLimit: 5
  template:
    metadata:
      labels:
        {{- include "routingplane.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "routingplane.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "routingplane.container" . | nindent 10 }}
          args: [migrate, --no-input]
          resources: {{ toJson .Values.migration.resources }}
