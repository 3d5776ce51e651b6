apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: db}
spec:
  podSelector: {matchLabels: {role: db}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - ipBlock: {cidr: 172.17.0.0/16, except: [172.17.1.0/24]}
        - namespaceSelector: {matchExpressions: [{key: project, operator: Exists}]}
          podSelector: {matchLabels: {role: web}}
      ports: [{protocol: TCP, port: postgres}]
  egress:
    - to: [{ipBlock: {cidr: "2001:db8::/32"}}]
      ports: [{protocol: UDP, port: 32000, endPort: 32768}]
