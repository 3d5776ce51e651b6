apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  user: system:kube-scheduler
  uid: "42"
  groups: [operators]
  extra: {scopes: [read]}
  resourceAttributes:
    verb: list
    version: v1
    resource: pods
    namespace: default
    fieldSelector: {rawSelector: spec.nodeName=one}
    labelSelector:
      requirements:
        - {key: app, operator: In, values: [web]}
---
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  user: system:node:one
  groups: [system:nodes]
  resourceAttributes:
    verb: watch
    resource: pods
    fieldSelector:
      requirements:
        - {key: spec.nodeName, operator: In, values: [one]}
    labelSelector: {rawSelector: app=web}
---
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  groups: [system:monitoring]
  nonResourceAttributes: {verb: get, path: /readyz/etcd}
---
apiVersion: authorization.k8s.io/v1
kind: SelfSubjectAccessReview
spec:
  resourceAttributes: {verb: update, group: apps, resource: deployments, subresource: scale, name: web}
---
apiVersion: authorization.k8s.io/v1
kind: LocalSubjectAccessReview
metadata: {name: not-allowed}
spec:
  user: jane
  resourceAttributes: {verb: get, resource: pods, namespace: elsewhere}
---
apiVersion: authentication.k8s.io/v1
kind: TokenReview
metadata: {name: anything}
spec:
  token: made-up
  audiences: [vault]
---
apiVersion: authentication.k8s.io/v1
kind: SelfSubjectReview
metadata: {name: anything}
