apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/gateway.yaml, kubernetes/query.yaml, kubernetes/tools.yaml]
images:
  - { name: cortex-host, newName: cortex-host, newTag: 0.1.0 }
  - { name: shop-tools, newName: shop-tools, newTag: 0.1.0 }
configMapGenerator:
  - name: cortex
    files: [gateway.toml, worker.toml]
    # The pods reload a changed file, so it need not roll them.
    options: { disableNameSuffixHash: true }
  - name: cortex-telemetry
    # Name your collector here. While it is empty nothing is exported.
    literals: [OTEL_EXPORTER_OTLP_ENDPOINT=, CORTEX_LOG_FORMAT=json]
