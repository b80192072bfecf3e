# A pod that attaches a program to its own interface with plain `ip`. See docs/containers.md.
apiVersion: v1
kind: Pod
metadata:
  name: xdp-example
spec:
  containers:
    - name: loader
      image: xdp-broker
      imagePullPolicy: IfNotPresent
      command:
        - /xdp-broker/xdp-broker-launcher
        - sh
        - -ec
        - |
          ip link set dev eth0 xdp obj /usr/share/xdp-broker/examples/flow_counter.bpf.o sec xdp
          exec sleep infinity
      securityContext:
        seccompProfile: {type: Localhost, localhostProfile: xdp-broker.json}
        capabilities:
          add: [BPF, NET_ADMIN, PERFMON]
      volumeMounts:
        - {name: launcher, mountPath: /xdp-broker, readOnly: true}
  volumes:
    - name: launcher
      hostPath: {path: /var/lib/xdp-broker, type: Directory}
