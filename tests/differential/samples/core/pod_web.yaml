apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "10"}
spec:
  automountServiceAccountToken: false
  serviceAccountName: default
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 45
  activeDeadlineSeconds: 600
  imagePullSecrets: [{name: registry}]
  readinessGates: [{conditionType: example.com/balanced}]
  initContainers:
    - {name: migrate, image: "migrate:1", command: [migrate, up]}
    - name: proxy
      image: proxy
      restartPolicy: Always
      startupProbe: {grpc: {port: 9000, service: health}, failureThreshold: 30}
  containers:
    - name: web
      image: example.com:5000/web:1.2
      workingDir: /srv
      ports:
        - {name: http, containerPort: 8080, hostPort: 80, hostIP: 127.0.0.1}
        - {containerPort: 53, protocol: UDP}
      resources:
        requests: {cpu: 100m, memory: 64Mi}
        limits: {memory: 128Mi, hugepages-2Mi: 4Mi, example.com/gpu: "1"}
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      livenessProbe:
        httpGet: {path: /healthz, port: http, httpHeaders: [{name: X-Probe, value: live}]}
        initialDelaySeconds: 5
        terminationGracePeriodSeconds: 10
      readinessProbe: {tcpSocket: {port: 8080}, successThreshold: 2}
      lifecycle:
        postStart: {exec: {command: [warm-up]}}
        preStop: {sleep: {seconds: 5}}
status:
  phase: Running
  observedGeneration: 1
  qosClass: Burstable
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIP: 10.244.0.5
  podIPs: [{ip: 10.244.0.5}, {ip: "fd00::5"}]
  nominatedNodeName: node-1
  startTime: "2025-01-01T00:00:00Z"
  conditions:
    - {type: Ready, status: "True", observedGeneration: 1, lastTransitionTime: "2025-01-01T00:00:00Z"}
  containerStatuses:
    - name: web
      image: web
      imageID: web
      ready: true
      started: true
      restartCount: 1
      state: {running: {startedAt: "2025-01-01T00:00:00Z"}}
      lastState: {terminated: {exitCode: 1, reason: Error}}
      allocatedResources: {cpu: 100m}
      resources: {requests: {cpu: 100m}}
      user: {linux: {uid: 1000, gid: 1000, supplementalGroups: [5]}}
      volumeMounts: [{name: data, mountPath: /data, recursiveReadOnly: Disabled}]
      stopSignal: SIGTERM
