{{- /* The hook's account exists only while Lull is being uninstalled. */}}
{{- define "lull.rules.uninstall.watched" }}
{{- include "lull.rules.read" . }}
{{- include "lull.rule" (list "" "pods services" "get patch") }}
{{- include "lull.rule" (list "apps" "deployments statefulsets" "patch") }}
{{- include "lull.rule" (list "discovery.k8s.io" "endpointslices" "delete") }}
{{- include "lull.rule" (list "keda.sh" "scaledobjects scaledjobs" "list patch") }}
{{- include "lull.rule" (list "http.keda.sh" "httpscaledobjects interceptorroutes" "patch") }}
{{- include "lull.rule" (list "keda.sh" "scaledobjects/status scaledjobs/status" "patch") }}
{{- include "lull.rule" (list "http.keda.sh" "httpscaledobjects/status interceptorroutes/status" "patch") }}
{{- if .root.Values.rbac.knative }}
{{- include "lull.rule" (list "" "services" "create") }}
{{- include "lull.rule" (list "serving.knative.dev" "services/status routes/status domainmappings/status" "patch") }}
{{- end }}
{{- end }}

{{- define "lull.rules.uninstall.own" }}
{{- include "lull.rule" (list "" "pods" "list") }}
{{- include "lull.rule" (list "apps" "deployments" "list") }}
{{- include "lull.rule" (list "apps" "deployments/scale" "get update") }}
{{- include "lull.rule" (list "" "configmaps" "list delete") }}
{{- include "lull.rule" (list "coordination.k8s.io" "leases" "list delete") }}
{{- include "lull.rule" (list "" "secrets" "get delete") }}
  resourceNames: [lull-peer-key]
{{- end }}

{{- if and .Values.uninstall.release (not .Values.shadow) }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $for := dict "root" . "component" "uninstall" }}
{{- include "lull.account" (dict
  "root" .
  "name" "lull-uninstall"
  "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)
  "accountAnnotations" (dict)
  "watched" (include "lull.rules.uninstall.watched" $for)
  "cluster" (include "lull.rule" (list "networking.internal.knative.dev" "clusterdomainclaims" "list"))
  "own" (include "lull.rules.uninstall.own" $for)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lull-uninstall
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lull.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ .Values.uninstall.timeoutSeconds }}
  template:
    metadata:
      # Not named "lull", so that nothing takes this pod for a Lull that still runs.
      labels:
        app.kubernetes.io/name: lull-uninstall
        app.kubernetes.io/instance: {{ quote .Release.Name }}
        app.kubernetes.io/part-of: lull
    spec:
      {{- include "lull.pod" . | nindent 6 }}
      serviceAccountName: lull-uninstall
      restartPolicy: Never
      containers:
        - {{ include "lull.container" . | indent 10 | trim }}
          args:
            - release
            - --all
            - --uninstall
            - --lull-namespace={{ .Release.Namespace }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
{{- end }}
