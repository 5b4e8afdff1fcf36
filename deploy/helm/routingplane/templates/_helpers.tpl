{{- define "routingplane.name" -}}
{{ ternary .Release.Name (printf "%s-routingplane" .Release.Name) (contains "routingplane" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "routingplane.selector" -}}
app.kubernetes.io/name: routingplane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "routingplane.labels" -}}
{{ include "routingplane.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the pods of the web processes, the worker and the migration have in common. */}}
{{- define "routingplane.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 999
  fsGroup: 999
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: state, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
{{- range $name, $value := merge (dict "imagePullSecrets" .Values.image.pullSecrets) (pick .Values "serviceAccountName" "nodeSelector" "tolerations" "affinity") }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "routingplane.container" -}}
{{- if hasKey .Values.env "ROUTINGPLANE_DRAIN_SECONDS" }}
{{- fail "Set web.drainSeconds in place of env.ROUTINGPLANE_DRAIN_SECONDS, so that the pod's grace period follows it." }}
{{- end }}
{{- $env := dict "ROUTINGPLANE_DRAIN_SECONDS" .Values.web.drainSeconds "ROUTINGPLANE_HOME" "/var/lib/routingplane/home" }}
{{- with .Values.ingress.host }}
{{- $env = merge $env (dict "ALLOWED_HOSTS" . "ROUTINGPLANE_HTTPS" "true") }}
{{- end -}}
image: "{{ required "Set image.repository to an image built from deploy/Dockerfile." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
envFrom:
  - secretRef:
      name: {{ required "Set existingSecret to a Secret with DATABASE_URL, REDIS_URL and SECRET_KEY." .Values.existingSecret | quote }}
env:
  {{- /* Named one by one, so that a pod which lacks one does not start, and never falls back to SQLite. */}}
  {{- range list "DATABASE_URL" "REDIS_URL" "SECRET_KEY" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ $.Values.existingSecret | quote }}, key: {{ . }}}
  {{- end }}
  {{- range $name, $value := mergeOverwrite $env .Values.env }}
  - name: {{ $name }}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: state, mountPath: /var/lib/routingplane}
  - {name: tmp, mountPath: /tmp}
{{- end }}
