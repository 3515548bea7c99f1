{{- $secret := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  lookedUp: {{ dig "data" "lookedUp" (randAlphaNum 16 | b64enc) $secret | quote }}
  random: {{ randAlphaNum 16 | b64enc | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ required "a greeting is needed" .Values.greeting | quote }}
---
{{- if .Capabilities.APIVersions.Has "chart.holdfast.invalid/v1/Gadget" }}
apiVersion: chart.holdfast.invalid/v1
kind: Gadget
metadata:
  name: {{ .Release.Name }}
spec:
  size: 1
  {{- if .Release.IsInstall }}
  # Its controller changes this once it runs.
  mode: Starting
  {{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {release: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {release: {{ .Release.Name | quote }}}
    spec:
      containers:
        - name: agent
          image: holdfast.invalid/chart:{{ .Values.tag }}
