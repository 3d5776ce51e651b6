apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: sample-edge}
spec:
  controller: example.com/edge
  parameters: {apiGroup: example.com, kind: EdgeConfig, name: main, scope: Namespace, namespace: edge}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations: {kubernetes.io/ingress.class: sample-edge}
spec:
  ingressClassName: sample-edge
  defaultBackend:
    resource: {apiGroup: example.com, kind: Bucket, name: assets}
  tls: [{hosts: ["*.example.com"], secretName: shop-tls}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 8080}}}}
          - {path: /, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
status:
  loadBalancer:
    ingress:
      - {ip: 192.0.2.1, ports: [{port: 443, protocol: TCP}]}
      - {hostname: edge.example.com}
