"""The PodSecurity plugin: holds the pods of a namespace to one of the Pod Security Standards.

Whoever may create a pod could take over its node, with `privileged: true` or a `hostPath` of `/`. A
label on the namespace, such as `pod-security.kubernetes.io/enforce: baseline`, rules that out.
There are three levels. `privileged` allows everything, `baseline` closes the known ways onto the
node, and `restricted` also asks for hardening, such as not running as root.

The standards grow stricter with each release, which could make an upgrade refuse pods that used to
run. So a second label may pin the version, and each check knows since when it applies.

Read `policy.py` for the labels and `plugin.py` for what is checked when. `standards.py` lists the
checks of `baseline.py` and `restricted.py`, which are written with `subject.py` and `words.py`.
`configured.py` adds the cluster-wide defaults and the exemptions of `settings.py`.

Upstream: `Admission`, in staging/src/k8s.io/pod-security-admission/admission.
Differs: only in which existing pods are checked when a level is raised; see `plugin.py`.
"""
