apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.metrics.example.com
  labels: {app.kubernetes.io/name: metrics}
spec:
  group: metrics.example.com
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  caBundle: Y2VydGlmaWNhdGU=
  service: {namespace: kube-system, name: metrics, port: 8443}
status:
  conditions:
    - type: Available
      status: "True"
      reason: Passed
      message: all checks passed
      lastTransitionTime: "2024-01-02T03:04:05Z"
