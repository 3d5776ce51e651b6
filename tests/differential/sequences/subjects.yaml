# Small objects in which nearly every edit is valid, so that sequences get far. Objects of one kind
# and name are the versions of one subject.

- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: settings
    labels: {a: one, b: two}
    annotations: {note: text}
    finalizers: [example.com/a, example.com/b, example.com/c]
    ownerReferences:
      - {apiVersion: v1, kind: Pod, name: a, uid: a}
      - {apiVersion: v1, kind: Pod, name: b, uid: b, blockOwnerDeletion: true}
  data: {a: one, b: two, c: ""}
  binaryData: {raw: AAEC}

- apiVersion: v1
  kind: PodTemplate
  metadata: {name: template}
  template:
    metadata: {labels: {app: web}, finalizers: [example.com/a, example.com/b]}
    spec:
      nodeSelector: {disk: ssd, zone: a}
      dnsConfig: {nameservers: [10.0.0.9], options: [{name: ndots, value: "2"}]}
      securityContext: {runAsUser: 1, sysctls: [{name: net.core.somaxconn, value: "9"}]}
      imagePullSecrets: [{name: a}, {name: b}, {name: c}]
      hostAliases: [{ip: 10.0.0.1, hostnames: [left]}, {ip: 10.0.0.2, hostnames: [right]}]
      tolerations: [{key: a, operator: Exists}]
      topologySpreadConstraints:
        - {topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
        - {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}
      volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}, {name: b, configMap: {name: b}}]
      containers:
        - name: dns
          image: dns
          args: [a, b]
          env: [{name: A, value: a}, {name: B, value: b}, {name: C}]
          ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}, {containerPort: 80}]
          resources: {requests: {cpu: 100m, memory: 1Gi}}
        - {name: side, image: side, securityContext: {capabilities: {add: [NET_ADMIN]}}}

- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, labels: {app: web}}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 10%}}
    template:
      metadata: {labels: {app: web, tier: front}, annotations: {a: one}}
      spec:
        containers:
          - {name: a, image: a, env: [{name: A, value: a}, {name: B, value: b}], ports: [{containerPort: 80}]}
          - {name: b, image: b, resources: {limits: {cpu: "1"}}}
  status:
    replicas: 2
    conditions: [{type: Available, status: "True"}, {type: Progressing, status: "False", reason: Slow}]

- apiVersion: v1
  kind: Service
  metadata: {name: dns}
  spec:
    selector: {app: dns, tier: system}
    externalIPs: [192.0.2.1]
    ports:
      - {name: udp, port: 53, protocol: UDP}
      - {name: tcp, port: 53, protocol: TCP, targetPort: dns}
      - {name: metrics, port: 9153, targetPort: 8080}

- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata: {name: scaler, labels: {a: one}}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    minReplicas: 2
    maxReplicas: 9
    targetCPUUtilizationPercentage: 50
  status: {currentReplicas: 2, desiredReplicas: 3, currentCPUUtilizationPercentage: 70}

- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: scaler, annotations: {a: one}}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    maxReplicas: 9
    metrics:
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 90}}}
      - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
    behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
  status: {desiredReplicas: 3, conditions: [{type: AbleToScale, status: "True"}]}

- apiVersion: v1
  kind: Event
  metadata: {name: pulled, labels: {a: one}}
  involvedObject: {kind: Node, name: a}
  eventTime: "2024-05-01T10:00:00.000000Z"
  reportingComponent: example.com/puller
  reportingInstance: a
  action: Pull
  reason: Pulled
  type: Normal
  message: done
  series: {count: 2, lastObservedTime: "2024-05-01T10:01:00.000000Z"}

- apiVersion: events.k8s.io/v1
  kind: Event
  metadata: {name: pulled, labels: {a: two}}
  regarding: {kind: Node, name: a}
  eventTime: "2024-05-01T10:00:00.000000Z"
  reportingController: example.com/puller
  reportingInstance: a
  action: Pull
  reason: Pulled
  type: Normal
  note: done
  series: {count: 3, lastObservedTime: "2024-05-01T10:01:00.000000Z"}

- apiVersion: sequences.example.com/v1
  kind: Gadget
  metadata: {name: typed, labels: {a: one}, finalizers: [example.com/a]}
  spec: &typed
    replicas: 2
    colour: red
    mode: fast
    note: text
    ratio: 0.5
    port: 8080
    box: {width: 1, lid: {open: true, label: top}}
    spare: {width: 1, depth: 2}
    tuned: {level: 4, name: a}
    sealed: {a: one, b: two}
    stock: {rice: 1, oats: 2}
    shelves: {top: {width: 1, tags: [a]}, low: {width: 2}}
    steps: [{name: a, size: 1}, {name: b}]
    tags: [a, b, c]
    numbers: [1, 2]
    parts: [{name: a, size: 1, notes: {a: one}}, {name: b, tags: [a, b]}, {name: c}]
    ports: [{port: 53, protocol: UDP}, {port: 53, name: dns}]
  status: &status
    replicas: 1
    conditions: [{type: Ready, reason: Fine}, {type: Slow}]

- apiVersion: sequences.example.com/v1
  kind: Gadget
  metadata: {name: loose}
  spec:
    free: {a: one, nested: {b: 2, deeper: {c: true}}, list: [{name: a, size: 1}, 2], half: 0.5}
    mixed: {known: {width: 1}, other: {a: one, b: {c: 2}}}
    anything: {a: [1], b: {c: one}}
    resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: one}}, data: {a: one}}

- apiVersion: sequences.example.com/v1
  kind: Gadget
  metadata: {name: versioned}
  spec: *typed
  status: *status

- apiVersion: sequences.example.com/v2
  kind: Gadget
  metadata: {name: versioned}
  spec: *typed
  status: *status

- apiVersion: sequences.example.com/v1
  kind: Gadget
  metadata: {name: odd}
  spec:
    bare: {}
    open: {a: one, b: {c: 2}}
    since: "2024-05-01T10:00:00Z"
    grid: [[1, 2], []]
    pairs: [{a: one}]
    colour: red

- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: reader, labels: {a: one}}
  rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}]

- apiVersion: sequences.example.com/v1
  kind: Blob
  metadata: {name: schemaless, annotations: {a: one}}
  spec: {a: one, timer: {minutes: 5, bell: {loud: true}}, list: [{name: a, size: 1}, {name: b}]}
  status: {phase: Ready}
  extra: {a: 1}
