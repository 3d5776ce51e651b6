apiVersion: v1
kind: LimitRange
metadata: {name: bounds}
spec:
  limits:
    - type: Container
      default: {cpu: 500m, memory: 256Mi}
      defaultRequest: {cpu: 250m}
      min: {cpu: 50m}
      max: {cpu: "2", memory: 1Gi}
      maxLimitRequestRatio: {cpu: "4"}
    - type: Pod
      max: {cpu: "3"}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: admitted-sandbox}
handler: kata
overhead:
  podFixed: {cpu: 100m}
scheduling:
  nodeSelector: {sandbox: "true"}
  tolerations:
    - {key: sandbox, operator: Equal, value: kata, effect: NoExecute, tolerationSeconds: 60}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  runtimeClassName: admitted-sandbox
  overhead: {cpu: 100m}
  priorityClassName: system-cluster-critical
  priority: 2000000000
  preemptionPolicy: PreemptLowerPriority
  nodeSelector: {sandbox: "true"}
  tolerations:
    - {key: sandbox, operator: Equal, value: kata, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
  initContainers:
    - {name: proxy, image: "proxy:1", restartPolicy: Always}
  containers:
    - name: web
      image: web:1
      resources:
        requests: {cpu: 500m}
        limits: {cpu: "1"}
