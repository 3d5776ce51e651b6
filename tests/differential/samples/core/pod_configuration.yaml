apiVersion: v1
kind: Pod
metadata: {name: variables}
spec:
  automountServiceAccountToken: false
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.7, hostnames: [db.example.com]}]
  hostname: one
  subdomain: many
  setHostnameAsFQDN: true
  containers:
    - name: app
      image: app
      envFrom:
        - {prefix: APP_, configMapRef: {name: settings, optional: true}}
        - {secretRef: {name: keys}}
      env:
        - {name: LEVEL, value: debug}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: TIER, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tier']"}}}
        - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: api}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: files}
template:
  metadata: {labels: {app: files}, annotations: {example.com/checksum: abc}}
  spec:
    containers:
      - name: app
        image: app
        volumeMounts:
          - {name: settings, mountPath: /etc/app, subPath: app, readOnly: true, recursiveReadOnly: Enabled}
          - {name: scratch, mountPath: /tmp, subPathExpr: $(NODE), mountPropagation: HostToContainer}
        volumeDevices: [{name: disk, devicePath: /dev/disk}]
    volumes:
      - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
      - {name: disk, persistentVolumeClaim: {claimName: disk}}
      - {name: settings, configMap: {name: settings, items: [{key: a, path: a.conf, mode: 256}]}}
      - {name: keys, secret: {secretName: keys, defaultMode: 256}}
      - {name: logs, hostPath: {path: /var/log, type: Directory}}
      - {name: vault, csi: {driver: vault.example.com, nodePublishSecretRef: {name: vault}}}
      - name: info
        downwardAPI:
          items:
            - {path: labels, fieldRef: {fieldPath: metadata.labels}}
            - {path: memory, resourceFieldRef: {containerName: app, resource: limits.memory, divisor: 1Mi}}
      - name: all
        projected:
          sources:
            - serviceAccountToken: {path: token, audience: vault}
            - configMap: {name: roots, items: [{key: ca.crt, path: ca.crt}]}
            - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
      - name: cache
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {use: cache}}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
