# One broker on each node. See docs/containers.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: xdp-broker
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: xdp-broker}
  # A new broker starts empty, so choose the moment for each node.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app: xdp-broker}
    spec:
      # The runtime names a container by its pid on the node.
      hostPID: true
      hostNetwork: true
      priorityClassName: system-node-critical
      initContainers:
        - name: install
          image: xdp-broker
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -ec
            - |
              xdp-broker seccomp-profile >/seccomp/xdp-broker.json
              install /usr/sbin/xdp-broker-launcher /launcher/
          volumeMounts:
            - {name: seccomp, mountPath: /seccomp}
            - {name: launcher, mountPath: /launcher}
      containers:
        - name: broker
          image: xdp-broker
          imagePullPolicy: IfNotPresent
          command: [xdp-broker, serve]
          securityContext: {privileged: true}
          readinessProbe:
            exec:
              command: [xdp-broker, status]
          volumeMounts:
            - {name: sockets, mountPath: /run/xdp-broker}
      volumes:
        - name: sockets
          hostPath: {path: /run/xdp-broker, type: DirectoryOrCreate}
        - name: seccomp
          hostPath: {path: /var/lib/kubelet/seccomp, type: DirectoryOrCreate}
        - name: launcher
          hostPath: {path: /var/lib/xdp-broker, type: DirectoryOrCreate}
