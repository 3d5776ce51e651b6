apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: sample-high}
value: 1000000000
preemptionPolicy: Never
description: For services that face customers.
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sample-sandbox}
handler: runsc
overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
scheduling:
  nodeSelector: {sandbox: "true"}
  tolerations: [{key: sandbox, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 5}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec:
  holderIdentity: first
  leaseDurationSeconds: 15
  leaseTransitions: 2
  acquireTime: "2025-01-01T00:00:00.000000Z"
  renewTime: "2025-01-01T00:00:10.500000Z"
  strategy: OldestEmulationVersion
  preferredHolder: second
