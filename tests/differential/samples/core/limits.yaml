apiVersion: v1
kind: LimitRange
metadata: {name: sizes}
spec:
  limits:
    - type: Container
      min: {cpu: 100m}
      max: {cpu: "2", example.com/gpu: "2"}
      default: {cpu: 500m}
      defaultRequest: {cpu: 200m, example.com/gpu: "2"}
      maxLimitRequestRatio: {cpu: "4"}
    - {type: Pod, max: {memory: 4Gi}}
    - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute}
spec:
  hard: {pods: "10", requests.cpu: "4", limits.cpu: "2", count/jobs.batch: "5"}
  scopes: [NotTerminating]
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [high]}
      - {scopeName: NotBestEffort, operator: Exists}
status:
  hard: {pods: "10"}
  used: {pods: "1"}
