{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "perdure.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "perdure.labels" . | fromYaml) (.Values.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "perdure.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
