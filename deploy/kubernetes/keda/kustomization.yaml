# Scales the workers on lag. For GPUs too, put ../gpu in place of ../base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, scaling.yaml]
patches:
  - target: {kind: Deployment, name: holue-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
