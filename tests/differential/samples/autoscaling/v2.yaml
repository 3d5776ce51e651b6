apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    - type: ContainerResource
      containerResource: {name: memory, container: web, target: {type: AverageValue, averageValue: 1Gi}}
  behavior:
    scaleUp: {selectPolicy: Min, tolerance: 50m}
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Percent, value: 10, periodSeconds: 60}]
status:
  observedGeneration: 1
  lastScaleTime: "2025-01-01T00:00:00Z"
  currentReplicas: 2
  desiredReplicas: 3
  currentMetrics:
    - {type: Resource, resource: {name: cpu, current: {averageUtilization: 70, averageValue: 70m}}}
  conditions: [{type: AbleToScale, status: "True", reason: ReadyForNewScale}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: workers}
spec:
  scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: workers}
  maxReplicas: 5
  metrics:
    - type: Pods
      pods: {metric: {name: packets}, target: {type: AverageValue, averageValue: 1k}}
    - type: Object
      object:
        describedObject: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: main}
        metric: {name: requests}
        target: {type: Value, value: 10k}
    - type: External
      external:
        metric: {name: queue_length, selector: {matchLabels: {queue: tasks}}}
        target: {type: AverageValue, averageValue: "30"}
