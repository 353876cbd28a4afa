{{- define "perdure.name" -}}
{{- ternary .Release.Name (printf "%s-perdure" .Release.Name) (contains "perdure" .Release.Name) -}}
{{- end -}}

{{- define "perdure.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "perdure.name" .) -}}
{{- end -}}

{{- define "perdure.selector" -}}
app.kubernetes.io/name: perdure
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "perdure.labels" -}}
{{ include "perdure.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
{{- end -}}

{{- define "perdure.metadata" -}}
name: {{ include "perdure.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "perdure.labels" . | nindent 2 }}
{{- end -}}

{{- define "perdure.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion | toJson | trimAll "\"" }}{{ end }}
{{- end -}}
{{- end -}}
