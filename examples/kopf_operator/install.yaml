apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Website, plural: websites}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
                replicas: {type: integer, minimum: 0, default: 1}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: operators
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: websites, namespace: operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: websites
rules:
  - {apiGroups: [example.com], resources: [websites], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: websites
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: websites}
subjects:
  - {kind: ServiceAccount, name: websites, namespace: operators}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: websites, namespace: operators}
spec:
  selector:
    matchLabels: {app: websites}
  template:
    metadata:
      labels: {app: websites}
    spec:
      serviceAccountName: websites
      containers:
        - name: operator
          image: example.com/websites:1.0
          args: [--standalone, --all-namespaces]
