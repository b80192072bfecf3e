# A pod with no capabilities, which attaches a program to its own interface with plain `ip`. The
# grant in xdp-broker.toml allows that. See docs/containers.md.
apiVersion: v1
kind: Namespace
metadata:
  name: xdp-example
---
apiVersion: v1
kind: Pod
metadata:
  name: firewall-example
  namespace: xdp-example
spec:
  runtimeClassName: xdp-broker
  containers:
    - name: loader
      image: localhost/xdp-broker
      imagePullPolicy: IfNotPresent
      command:
        - sh
        - -ec
        - |
          /bin/ip -force link set dev eth0 xdp obj /usr/share/xdp-broker/examples/flow_counter.bpf.o sec xdp
          exec sleep infinity
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
