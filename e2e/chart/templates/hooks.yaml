apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-hooks
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-delete
    helm.sh/hook-weight: "-5"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- range $when := list "pre" "post" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $when }}
  annotations:
    helm.sh/hook: {{ $when }}-install,{{ $when }}-upgrade,{{ $when }}-delete
    {{- if eq $when "pre" }}
    helm.sh/hook-delete-policy: hook-succeeded,hook-failed
    {{- end }}
spec:
  backoffLimit: 0
  template:
    spec:
      {{- if eq $when "pre" }}
      serviceAccountName: {{ $.Release.Name }}-hooks
      {{- end }}
      restartPolicy: Never
      containers:
        - name: hook
          image: holdfast.invalid/chart-hook:{{ $.Values.hookTag }}
{{- end }}
