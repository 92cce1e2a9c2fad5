apiVersion: apps/v1
kind: Deployment
metadata: { name: tools }
spec:
  replicas: 1
  selector: { matchLabels: { app: cortex-tools } }
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  template:
    metadata: { labels: { app: cortex-tools } }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: tools
          image: shop-tools
          ports: [{ containerPort: 50052 }]
          envFrom: [{ configMapRef: { name: cortex-telemetry } }]
          env:
            - { name: TOOLS_LISTEN, value: "0.0.0.0:50052" }
            - { name: TOOLS_KEY, valueFrom: { secretKeyRef: { name: cortex, key: TOOLS_KEY } } }
          readinessProbe: { grpc: { port: 50052 } }
          # It goes on serving while its address is being withdrawn.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: { requests: { cpu: 100m, memory: 32Mi }, limits: { memory: 256Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: tools }
spec:
  selector: { app: cortex-tools }
  ports: [{ port: 50052 }]
