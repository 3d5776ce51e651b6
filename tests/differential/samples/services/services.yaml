apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {service.kubernetes.io/topology-mode: Auto}
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: web}
  ports:
    - {name: http, port: 80, targetPort: http, protocol: TCP, appProtocol: kubernetes.io/h2c}
    - {name: metrics, port: 9090, targetPort: 9091}
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  externalIPs: [192.0.2.10]
  internalTrafficPolicy: Local
  trafficDistribution: PreferClose
  ipFamilyPolicy: PreferDualStack
  ipFamilies: [IPv4]
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec:
  type: NodePort
  selector: {app: dns}
  ports:
    - {name: udp, port: 53, protocol: UDP, nodePort: 30053}
    - {name: tcp, port: 53, protocol: TCP, nodePort: 30053}
    - {name: health, port: 8080}
  externalTrafficPolicy: Local
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  type: LoadBalancer
  selector: {app: gateway}
  ports: [{port: 443, targetPort: 8443}]
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/balancer
  loadBalancerIP: 192.0.2.20
  loadBalancerSourceRanges: [192.0.2.0/24]
  allocateLoadBalancerNodePorts: false
status:
  loadBalancer:
    ingress:
      - {ip: 192.0.2.20, ipMode: Proxy, ports: [{port: 443, protocol: TCP}]}
      - {hostname: gateway.example.com}
  conditions:
    - {type: Balanced, status: "True", reason: Done, message: ok, lastTransitionTime: "2024-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  selector: {app: db}
  publishNotReadyAddresses: true
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Service
metadata: {name: by-hand}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec: {type: ExternalName, externalName: db.example.com., ports: [{port: 5432}]}
