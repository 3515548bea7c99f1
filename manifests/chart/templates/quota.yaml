{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
# GKE admits a pod of a system priority class outside kube-system only where a quota names that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: holdfast
  namespace: {{ .Values.namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
spec:
  hard:
    pods: "100"
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
