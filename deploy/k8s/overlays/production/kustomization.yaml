# PostgreSQL, both Redis servers and S3 are yours. Set the bucket and images here, and create the
# secrets softgrip-tls, softgrip-urls and softgrip-store (the AWS_* variables) in the namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: softgrip
resources: [namespace.yaml, ../../base, egress.yaml]
images:
  - {name: softgrip-serve, newTag: 0.1.0}
  - {name: softgrip-train, newTag: 0.1.0}
configMapGenerator:
  - name: softgrip
    behavior: merge
    literals: [SOFTGRIP_STORE_URL=s3://your-bucket/softgrip]
patches:
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector: {}
                matchLabelKeys: [app.kubernetes.io/name]
