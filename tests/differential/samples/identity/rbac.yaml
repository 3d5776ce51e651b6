apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sample:ingress-controller
  labels: {app.kubernetes.io/name: ingress}
rules:
  - apiGroups: ["", networking.k8s.io]
    resources: [services, ingresses/status]
    verbs: [get, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ingress-leader]
    verbs: [update]
  - nonResourceURLs: [/metrics, /healthz/*]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "sample:monitoring"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {example.com/aggregate-to-monitoring: "true"}
    - matchExpressions:
        - {key: tier, operator: In, values: [metrics]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "sample:ingress-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sample:ingress-controller"}
subjects:
  - {kind: ServiceAccount, name: ingress, namespace: ingress}
  - {kind: Group, name: operators, apiGroup: rbac.authorization.k8s.io}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [leader]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects:
  - {kind: ServiceAccount, name: ingress}
  - {kind: User, name: jane@example.com}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ingress
  annotations: {kubernetes.io/enforce-mountable-secrets: "true"}
automountServiceAccountToken: false
imagePullSecrets: [{name: registry}]
secrets: [{name: tls, namespace: elsewhere, kind: Secret}]
