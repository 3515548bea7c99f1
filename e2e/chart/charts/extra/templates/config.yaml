apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-extra
data:
  kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}
