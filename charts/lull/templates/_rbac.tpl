{{/* Takes a list of three strings: the API group, the resources and the verbs. */}}
{{- define "lull.rule" }}
- apiGroups: [{{ index . 0 | quote }}]
  resources: {{ index . 1 | splitList " " | toJson }}
  verbs: {{ index . 2 | splitList " " | toJson }}
{{- end }}

{{/*
An account, with the rules "watched" in every watched namespace, "cluster" if that is all of them, and "own" in Lull's.
Takes those, and root, name, annotations (for every object) and accountAnnotations.
*/}}
{{- define "lull.account" }}
{{- $own := .root.Release.Namespace }}
{{- /* Outside its own namespace, a name must not clash with another installation's. */}}
{{- $wide := printf "%s:%s" $own .name }}
{{- $grants := list (dict "kind" "Role" "name" .name "namespace" $own "rules" .own) }}
{{- range .root.Values.watchNamespaces }}
{{- $grants = append $grants (dict "kind" "Role" "name" $wide "namespace" . "rules" $.watched) }}
{{- else }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "name" $wide "rules" (print $.watched $.cluster)) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ quote $own }}
  labels: {{- include "lull.labels" .root | nindent 4 }}
  annotations: {{ merge (dict) .annotations .accountAnnotations | toJson }}
{{- range $grant := $grants }}
{{- range $kind := list $grant.kind (print $grant.kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $grant.name }}
  {{- with $grant.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "lull.labels" $.root | nindent 4 }}
  annotations: {{ toJson $.annotations }}
{{- if eq $kind $grant.kind }}
rules: {{- $grant.rules }}
{{- else }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $grant.kind }}, name: {{ quote $grant.name }} }
subjects: [{ kind: ServiceAccount, name: {{ $.name }}, namespace: {{ quote $own }} }]
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rest take root and component. docs/kubernetes.md says what each right is for. */}}

{{/* What any Lull reads to know its workloads and routes. */}}
{{- define "lull.rules.read" }}
{{- include "lull.rule" (list "" "pods services configmaps" "list watch") }}
{{- include "lull.rule" (list "" "namespaces" "get list watch") }}
{{- include "lull.rule" (list "apps" "deployments statefulsets replicasets" "list watch") }}
{{- include "lull.rule" (list "discovery.k8s.io" "endpointslices" "list watch") }}
{{- include "lull.rule" (list "autoscaling" "horizontalpodautoscalers" "list watch") }}
{{- include "lull.rule" (list "keda.sh" "scaledobjects" "list watch") }}
{{- include "lull.rule" (list "http.keda.sh" "httpscaledobjects interceptorroutes" "list watch") }}
{{- include "lull.rule" (list "serving.knative.dev" "services configurations revisions routes domainmappings" "list watch") }}
{{- $verbs := ternary "get" "get update" (eq .component "shadow") }}
{{- if .root.Values.rbac.anyScale }}
{{- include "lull.rule" (list "*" "*/scale" $verbs) }}
{{- else }}
{{- include "lull.rule" (list "apps" "deployments/scale statefulsets/scale" $verbs) }}
{{- end }}
{{- with .root.Values.rbac.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What any Lull reads to know who may call whom. */}}
{{- define "lull.rules.policies" }}
{{- if include "lull.networkPolicies" .root }}
{{- include "lull.rule" (list "networking.k8s.io" "networkpolicies" "list watch") }}
{{- include "lull.rule" (list "cilium.io" "ciliumnetworkpolicies" "list watch") }}
{{- include "lull.rule" (list "crd.projectcalico.org" "networkpolicies" "list watch") }}
{{- include "lull.rule" (list "crd.antrea.io" "networkpolicies" "list watch") }}
{{- include "lull.rule" (list "security.istio.io" "authorizationpolicies peerauthentications" "list watch") }}
{{- include "lull.rule" (list "policy.linkerd.io" "servers" "list watch") }}
{{- end }}
{{- end }}

{{- define "lull.rules.watched" }}
{{- include "lull.rules.policies" . }}
{{- $rbac := .root.Values.rbac }}
{{- include "lull.rules.read" . }}
{{- if ne .component "gateway" }}
{{- include "lull.rule" (list "" "secrets" "list watch") }}
{{- include "lull.rule" (list "" "serviceaccounts" "get") }}
{{- include "lull.rule" (list "batch" "jobs" "list watch") }}
{{- include "lull.rule" (list "keda.sh" "scaledjobs triggerauthentications" "list watch") }}
{{- include "lull.rule" (list "eventing.keda.sh" "cloudeventsources" "list watch") }}
{{- include "lull.rule" (list "metrics.k8s.io" "pods" "list") }}
{{- end }}
{{- if ne .component "shadow" }}
{{- include "lull.rule" (list "discovery.k8s.io" "endpointslices" "update") }}
{{- include "lull.rule" (list "" "events" "create patch") }}
{{- end }}
{{- if has .component (list "all" "controller") }}
{{- include "lull.rule" (list "" "pods services" "patch") }}
{{- include "lull.rule" (list "" "pods/log" "get") }}
{{- include "lull.rule" (list "discovery.k8s.io" "endpointslices" "create delete") }}
{{- include "lull.rule" (list "keda.sh" "scaledobjects/status scaledjobs/status triggerauthentications/status" "patch") }}
{{- include "lull.rule" (list "eventing.keda.sh" "cloudeventsources/status" "patch") }}
{{- include "lull.rule" (list "http.keda.sh" "httpscaledobjects/status interceptorroutes/status" "patch") }}
{{- if $rbac.jobs }}
{{- include "lull.rule" (list "batch" "jobs" "create delete") }}
{{- include "lull.rule" (list "keda.sh" "scaledjobs/finalizers" "update") }}
{{- end }}
{{- if $rbac.knative }}
{{- include "lull.rule" (list "" "services" "get create delete") }}
{{- include "lull.rule" (list "apps" "deployments" "get create patch delete") }}
{{- include "lull.rule" (list "serving.knative.dev" "services domainmappings" "get patch") }}
{{- include "lull.rule" (list "serving.knative.dev" "configurations revisions routes" "get create patch delete") }}
{{- include "lull.rule" (list "serving.knative.dev" "services/status configurations/status revisions/status routes/status domainmappings/status" "patch") }}
{{- include "lull.rule" (list "serving.knative.dev" "services/finalizers configurations/finalizers revisions/finalizers routes/finalizers" "update") }}
{{- end }}
{{- if $rbac.serviceAccountTokens }}
{{- include "lull.rule" (list "" "serviceaccounts/token" "create") }}
{{- end }}
{{- end }}
{{- end }}

{{- define "lull.rules.cluster" }}
{{- if include "lull.networkPolicies" .root }}
{{- include "lull.rule" (list "cilium.io" "ciliumclusterwidenetworkpolicies" "list watch") }}
{{- include "lull.rule" (list "crd.projectcalico.org" "globalnetworkpolicies" "list watch") }}
{{- include "lull.rule" (list "crd.antrea.io" "clusternetworkpolicies" "list watch") }}
{{- include "lull.rule" (list "policy.networking.k8s.io" "adminnetworkpolicies baselineadminnetworkpolicies clusternetworkpolicies" "list watch") }}
{{- end }}
{{- include "lull.rule" (list "networking.internal.knative.dev" "clusterdomainclaims" "list watch") }}
{{- if ne .component "gateway" }}
{{- include "lull.rule" (list "keda.sh" "clustertriggerauthentications" "list watch") }}
{{- include "lull.rule" (list "eventing.keda.sh" "clustercloudeventsources" "list watch") }}
{{- end }}
{{- if has .component (list "all" "controller") }}
{{- include "lull.rule" (list "keda.sh" "clustertriggerauthentications/status" "patch") }}
{{- include "lull.rule" (list "eventing.keda.sh" "clustercloudeventsources/status" "patch") }}
{{- end }}
{{- end }}

{{- define "lull.rules.own" }}
{{- if include "lull.networkPolicies" .root }}
{{- include "lull.rule" (list "networking.k8s.io" "networkpolicies" "list watch") }}
{{- end }}
{{- include "lull.rule" (list "" "configmaps" "list watch") }}
{{- if ne .component "gateway" }}
{{- include "lull.rule" (list "" "secrets" "list watch") }}
{{- end }}
{{- if ne .component "shadow" }}
{{- include "lull.rule" (list "" "configmaps" "get create patch") }}
{{- if ne .component "gateway" }}
{{- include "lull.rule" (list "" "configmaps" "delete") }}
{{- end }}
{{- include "lull.rule" (list "" "pods" "list watch") }}
{{- include "lull.rule" (list "apps" "deployments" "list") }}
{{- include "lull.rule" (list "coordination.k8s.io" "leases" "list watch create patch delete") }}
{{- include "lull.rule" (list "" "secrets" "get") }}
  resourceNames: [lull-peer-key]
{{- if include "lull.tls" .root }}
{{- include "lull.rule" (list "" "secrets" (ternary "list watch" "patch" (eq .component "gateway"))) }}
  resourceNames: {{ include "lull.certificateSecrets" .root }}
{{- end }}
{{- end }}
{{- if has .component (list "all" "controller") }}
{{- include "lull.rule" (list "coordination.k8s.io" "leases" "update") }}
{{- include "lull.rule" (list "" "pods/status" "patch") }}
{{- include "lull.rule" (list "" "secrets" "create") }}
{{- end }}
{{- end }}
