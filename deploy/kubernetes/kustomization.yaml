# Needs a Secret called `shortlist`. docs/deployment.md lists its keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api.yaml, rebuild.yaml]
images:
  - name: shortlist
    newName: registry.example.com/shortlist
    newTag: 0.1.0
configMapGenerator: # A change to the file restarts the pods.
  - name: shortlist
    files: [shortlist.toml]
