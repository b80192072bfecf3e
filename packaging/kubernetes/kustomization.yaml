# kubectl apply -k THIS-DIRECTORY. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources: [daemonset.yaml, runtimeclass.yaml]
# Its name has a hash of the file, so applying a changed one rolls the DaemonSet.
configMapGenerator:
  - name: xdp-broker
    files: [xdp-broker.toml]
images:
  - name: localhost/xdp-broker
    newName: localhost/xdp-broker # Where you have pushed the image.
    newTag: latest
