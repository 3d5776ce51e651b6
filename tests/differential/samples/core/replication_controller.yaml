apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  replicas: 2
  minReadySeconds: 5
  selector: {app: web}
  template:
    metadata: {labels: {app: web, tier: front}}
    spec:
      containers: [{name: web, image: "web:1"}]
status:
  replicas: 2
  fullyLabeledReplicas: 2
  readyReplicas: 2
  availableReplicas: 1
  observedGeneration: 1
  conditions: [{type: ReplicaFailure, status: "False"}]
