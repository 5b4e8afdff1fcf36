apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "routingplane.name" . }}-web
  labels: {{- include "routingplane.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.web.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "routingplane.selector" . | nindent 6 }}
      app.kubernetes.io/component: web
  template:
    metadata:
      labels:
        {{- include "routingplane.labels" . | nindent 8 }}
        app.kubernetes.io/component: web
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "routingplane.pod" . | nindent 6 }}
      # After the drain, a process needs up to 15 seconds to book the calls that it had to end.
      terminationGracePeriodSeconds: {{ add .Values.web.deregisterSeconds .Values.web.drainSeconds 15 }}
      containers:
        - name: web
          {{- include "routingplane.container" . | nindent 10 }}
          args: [serve, --host, 0.0.0.0, --port, "8000", --workers, {{ .Values.web.workers | quote }}]
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # It asks nothing of PostgreSQL or Redis, so their outage restarts no pod.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 8
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ .Values.web.deregisterSeconds | quote }}]
          resources: {{ toJson .Values.web.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "routingplane.name" . }}-web
  labels: {{- include "routingplane.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "routingplane.selector" . | nindent 6 }}
      app.kubernetes.io/component: web
