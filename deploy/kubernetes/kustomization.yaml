# (umask 077; weft keygen > cluster.key) && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service.yaml
  - statefulset.yaml

secretGenerator:
  - name: weft-key
    files: [cluster.key]
generatorOptions:
  # With a hash in the Secret's name, a new key would restart the pods and end their sessions.
  disableNameSuffixHash: true

images:
  - name: weft
    newName: weft # Where you pushed the image of deploy/Dockerfile.
    newTag: 0.2.0
