apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: web, version: two, tenant: a}}
spec:
  automountServiceAccountToken: false
  containers:
    - {name: app, image: app, resources: {requests: {cpu: 100m}, claims: [{name: gpu, request: first}]}}
  resources: {limits: {cpu: "2", memory: 1Gi}, requests: {memory: 512Mi}}
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
  schedulingGates: [{name: example.com/quota}]
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [a]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: zone
          labelSelector: {matchLabels: {app: cache}}
          namespaces: [shared]
          namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector: {matchLabels: {app: web}}
            matchLabelKeys: [version]
            mismatchLabelKeys: [tenant]
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
      matchLabelKeys: [version]
      nodeTaintsPolicy: Honor
status:
  resourceClaimStatuses: [{name: gpu, resourceClaimName: placed-gpu}]
