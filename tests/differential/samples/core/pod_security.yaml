apiVersion: v1
kind: Pod
metadata:
  name: confined
  annotations:
    seccomp.security.alpha.kubernetes.io/pod: runtime/default
    container.apparmor.security.beta.kubernetes.io/app: localhost/app
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  hostUsers: false
  shareProcessNamespace: true
  hostPID: false
  hostIPC: false
  hostNetwork: false
  securityContext:
    runAsUser: 1000
    runAsNonRoot: true
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    seLinuxOptions: {level: "s0:c1"}
    seccompProfile: {type: RuntimeDefault}
    sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}, {name: kernel.shm_rmid_forced, value: "1"}]
  containers:
    - name: app
      image: app
      securityContext:
        runAsGroup: 1000
        privileged: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        procMount: Unmasked
        capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        seccompProfile: {type: Localhost, localhostProfile: profiles/app.json}
        appArmorProfile: {type: Localhost, localhostProfile: app}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: windows}
template:
  spec:
    os: {name: windows}
    hostNetwork: true
    runtimeClassName: windows
    priorityClassName: agents
    preemptionPolicy: Never
    overhead: {cpu: 10m}
    nodeName: node-1
    securityContext:
      windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
    containers:
      - name: agent
        image: agent
        ports: [{containerPort: 9100, hostPort: 9100}]
        securityContext:
          windowsOptions: {hostProcess: true, gmsaCredentialSpecName: agent, gmsaCredentialSpec: "{}"}
