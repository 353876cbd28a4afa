{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "perdure.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  {{- if semverCompare ">=1.27-0" .Capabilities.KubeVersion.Version }}
  # No pod is ready while Temporal is away, and that must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "perdure.selector" . | nindent 6 }}
{{- end }}
