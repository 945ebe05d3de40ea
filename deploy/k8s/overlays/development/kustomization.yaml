# One node, with its own PostgreSQL and Redis. First: deploy/make-secrets THIS_FOLDER/secrets HOST
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: softgrip
resources: [namespace.yaml, ../../base, postgres.yaml, redis.yaml, store.yaml]
images:
  - {name: softgrip-serve, newTag: dev}
  - {name: softgrip-train, newTag: dev}
configMapGenerator:
  - name: softgrip
    behavior: merge
    literals: [SOFTGRIP_STORE_URL=/store]
secretGenerator:
  - name: softgrip-tls
    files: [secrets/tls.crt, secrets/tls.key, secrets/ca.crt]
  - name: softgrip-urls
    envs: [secrets/urls.env]
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: '[{"op": "replace", "path": "/spec/minReplicas", "value": 1}]'
  - target: {kind: Deployment, name: picker|vision|hardness|relaxation|tuner|console|worker}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: softgrip
                resources: {requests: {cpu: 100m}}
                volumeMounts: [{name: store, mountPath: /store}]
            volumes: [{name: store, persistentVolumeClaim: {claimName: store}}]
