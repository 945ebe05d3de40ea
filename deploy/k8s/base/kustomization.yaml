# An overlay supplies the store and two secrets:
#   softgrip-tls   tls.crt, tls.key and ca.crt
#   softgrip-urls  database, redis and broker
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - picker.yaml
  - vision.yaml
  - hardness.yaml
  - relaxation.yaml
  - tuner.yaml
  - console.yaml
  - worker.yaml
  - migrate.yaml
  - outside.yaml
  - network.yaml
patches:
  - {path: every-pod.yaml, target: {kind: Deployment|Job}}
  - {path: every-deployment.yaml, target: {kind: Deployment}}
configMapGenerator:
  - name: softgrip
    literals:
      - SOFTGRIP_HOME=/tmp/softgrip
      - SOFTGRIP_TLS_CERT=/etc/softgrip/tls/tls.crt
      - SOFTGRIP_TLS_KEY=/etc/softgrip/tls/tls.key
      - SOFTGRIP_TLS_CA=/etc/softgrip/tls/ca.crt
      - SOFTGRIP_TLS_NAME=softgrip
      - SOFTGRIP_VISION_ADDRESS=dns:///vision:50052
      - SOFTGRIP_HARDNESS_ADDRESS=dns:///hardness:50053
