apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  annotations: {deprecated.daemonset.template.generation: "3"}
spec:
  minReadySeconds: 10
  revisionHistoryLimit: 5
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: "agent:2"}]
status:
  observedGeneration: 1
  currentNumberScheduled: 3
  numberMisscheduled: 0
  desiredNumberScheduled: 3
  numberReady: 2
  updatedNumberScheduled: 3
  numberAvailable: 2
  numberUnavailable: 1
  collisionCount: 1
