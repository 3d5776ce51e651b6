apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: database
  labels: {app.kubernetes.io/name: postgres}
spec:
  minAvailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
    matchExpressions:
      - {key: role, operator: In, values: [primary, replica]}
status:
  observedGeneration: 1
  disruptedPods: {postgres-2: "2025-01-01T00:00:00Z"}
  disruptionsAllowed: 1
  currentHealthy: 3
  desiredHealthy: 2
  expectedPods: 4
  conditions:
    - type: DisruptionAllowed
      status: "True"
      observedGeneration: 1
      lastTransitionTime: "2025-01-01T00:00:00Z"
      reason: SufficientPods
      message: one pod can be spared
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 25%
  selector: {}
