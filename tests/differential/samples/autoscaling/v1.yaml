apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: web
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: >-
      [{"type":"Pods","pods":{"metricName":"packets","targetAverageValue":"1k"}},
      {"type":"Object","object":{"target":{"kind":"Service","name":"web"},"metricName":"hits","targetValue":"5"}},
      {"type":"External","external":{"metricName":"queue","metricSelector":{"matchLabels":{"b":"1","a":"2"}},"targetAverageValue":"30"}},
      {"type":"ContainerResource","containerResource":{"name":"memory","container":"web","targetAverageUtilization":50}}]
    autoscaling.alpha.kubernetes.io/behavior: >-
      {"scaleDown":{"selectPolicy":"Min","policies":[{"type":"Pods","value":1,"periodSeconds":60}]}}
    autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"True"}]'
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 60
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: plain}
  maxReplicas: 3
status:
  observedGeneration: 1
  currentReplicas: 2
  desiredReplicas: 3
  currentCPUUtilizationPercentage: 90
