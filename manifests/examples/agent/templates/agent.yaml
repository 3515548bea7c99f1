apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: agent
          image: holdfast.invalid/agent:{{ .Values.tag }}
          {{- with .Values.crashAfter }}
          env:
            - {name: CRASH_AFTER_SECONDS, value: {{ quote . }}}
          {{- end }}
