{{- /* For a cluster that is given as a server, a token and a CA. The files are mounted side by side. */}}
{{- range $cluster := include "perdure.clusters" . | fromJsonArray }}
{{- $access := index $.Values $cluster }}
{{- if $access.server }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-%s" (include "perdure.name" $) $cluster | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "perdure.labels" $ | nindent 4 }}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: {{ $cluster }}
    contexts:
      - name: {{ $cluster }}
        context: {cluster: {{ $cluster }}, user: {{ $cluster }}}
    clusters:
      - name: {{ $cluster }}
        cluster:
          server: {{ toJson $access.server }}
          {{- if $access.caKey }}
          certificate-authority: ca.crt
          {{- end }}
    users:
      - name: {{ $cluster }}
        user: {tokenFile: token}
{{- end }}
{{- end }}
