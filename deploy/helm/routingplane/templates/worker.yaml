apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "routingplane.name" . }}-worker
  labels: {{- include "routingplane.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels:
      {{- include "routingplane.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        {{- include "routingplane.labels" . | nindent 8 }}
        app.kubernetes.io/component: worker
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "routingplane.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          {{- include "routingplane.container" . | nindent 10 }}
          args: [worker]
          resources: {{ toJson .Values.worker.resources }}
