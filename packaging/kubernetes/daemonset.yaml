# One broker on each node. See docs/containers.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: xdp-broker
spec:
  selector:
    matchLabels: {app: xdp-broker}
  # The new pod starts beside the old one, and takes over its ports and clients.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: xdp-broker}
    spec:
      # The runtime names a container by its pid on the node.
      hostPID: true
      hostNetwork: true
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      initContainers:
        - name: install
          image: localhost/xdp-broker
          imagePullPolicy: IfNotPresent
          command: [sh, /usr/share/xdp-broker/kubernetes/install-runtime]
          env:
            # Set it to "no" if you add the handler to the engine's config yourself.
            - {name: CONFIGURE_CONTAINERD, value: "yes"}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: runtime, mountPath: /var/lib/xdp-broker}
      containers:
        - name: broker
          image: localhost/xdp-broker
          imagePullPolicy: IfNotPresent
          command:
            - xdp-broker
            - serve
            - --config=/etc/xdp-broker/xdp-broker.toml
            - --take-over
            - --ready-file=/tmp/serving
          securityContext: {privileged: true}
          readinessProbe:
            exec:
              command: [sh, -c, test -e /tmp/serving && xdp-broker status >/dev/null]
            timeoutSeconds: 10
          lifecycle:
            # A pod that is deleted goes on serving until its replacement has taken over.
            preStop:
              exec:
                command: [timeout, "100", sh, -c, "while test -e /tmp/serving; do sleep 1; done"]
          volumeMounts:
            # The state is a mount in there, which must outlast the pod.
            - {name: directory, mountPath: /run/xdp-broker, mountPropagation: Bidirectional}
            - {name: config, mountPath: /etc/xdp-broker, readOnly: true}
      volumes:
        - name: directory
          hostPath: {path: /run/xdp-broker, type: DirectoryOrCreate}
        - name: runtime
          hostPath: {path: /var/lib/xdp-broker, type: DirectoryOrCreate}
        - name: config
          configMap: {name: xdp-broker}
