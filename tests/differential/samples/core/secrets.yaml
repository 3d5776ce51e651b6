apiVersion: v1
kind: Secret
metadata: {name: plain}
immutable: true
data: {password: aHVudGVyMg==}
stringData: {user: admin}
---
apiVersion: v1
kind: Secret
metadata: {name: certificate}
type: kubernetes.io/tls
stringData: {tls.crt: certificate, tls.key: key}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/basic-auth
stringData: {username: admin}
---
apiVersion: v1
kind: Secret
metadata: {name: shell}
type: kubernetes.io/ssh-auth
stringData: {ssh-privatekey: key}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
