apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway }
spec:
  replicas: 2
  selector: { matchLabels: { app: cortex-gateway } }
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  template:
    metadata: { labels: { app: cortex-gateway } }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: gateway
          image: cortex-host
          args: [serve, --config, /etc/cortex/gateway.toml]
          ports: [{ containerPort: 8080 }]
          envFrom: [{ configMapRef: { name: cortex-telemetry } }]
          env:
            - { name: GATEWAY_LISTEN, value: "0.0.0.0:8080" }
            - { name: PUBLIC_URL, valueFrom: { secretKeyRef: { name: cortex, key: PUBLIC_URL } } }
            - { name: OPS_URL, valueFrom: { secretKeyRef: { name: cortex, key: OPS_URL } } }
            - { name: CORTEX_DATASET_KEY, valueFrom: { secretKeyRef: { name: cortex, key: CORTEX_DATASET_KEY } } }
            - { name: CORTEX_SERVER_KEY, valueFrom: { secretKeyRef: { name: cortex, key: CORTEX_SERVER_KEY } } }
            - { name: CORTEX_INTERNAL_KEY, valueFrom: { secretKeyRef: { name: cortex, key: CORTEX_INTERNAL_KEY } } }
            - { name: TOOLS_KEY, valueFrom: { secretKeyRef: { name: cortex, key: TOOLS_KEY } } }
          livenessProbe: { httpGet: { path: /healthz, port: 8080 } }
          readinessProbe: { httpGet: { path: /readyz, port: 8080 }, periodSeconds: 5, timeoutSeconds: 5 }
          # It goes on serving while its address is being withdrawn.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: { requests: { cpu: 250m, memory: 64Mi }, limits: { memory: 512Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: configuration, mountPath: /etc/cortex }]
      volumes: [{ name: configuration, configMap: { name: cortex } }]
---
apiVersion: v1
kind: Service
metadata: { name: gateway }
spec:
  selector: { app: cortex-gateway }
  ports: [{ port: 8080 }]
