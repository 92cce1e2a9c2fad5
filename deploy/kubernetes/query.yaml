apiVersion: apps/v1
kind: Deployment
metadata: { name: query }
spec:
  selector: { matchLabels: { app: cortex-query } }
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  template:
    metadata: { labels: { app: cortex-query } }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: query
          image: cortex-host
          args: [worker, --config, /etc/cortex/worker.toml, --listen, "0.0.0.0:50051"]
          ports: [{ containerPort: 50051 }]
          envFrom: [{ configMapRef: { name: cortex-telemetry } }]
          env:
            - { name: DATABASE_URL, valueFrom: { secretKeyRef: { name: cortex, key: DATABASE_URL } } }
            - { name: CORTEX_INTERNAL_KEY, valueFrom: { secretKeyRef: { name: cortex, key: CORTEX_INTERNAL_KEY } } }
          # Its health follows the database, which a restart would not mend.
          startupProbe: { tcpSocket: { port: 50051 }, periodSeconds: 2, failureThreshold: 45 }
          livenessProbe: { tcpSocket: { port: 50051 } }
          readinessProbe: { grpc: { port: 50051 }, periodSeconds: 2 }
          # It goes on serving while its address is being withdrawn.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: { requests: { cpu: 500m, memory: 64Mi }, limits: { memory: 512Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: configuration, mountPath: /etc/cortex }]
      volumes: [{ name: configuration, configMap: { name: cortex } }]
---
apiVersion: v1
kind: Service
metadata: { name: query }
spec:
  # Headless, so that the name has every worker's address and the gateways do the balancing.
  clusterIP: None
  selector: { app: cortex-query }
  ports: [{ port: 50051 }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: query }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: query }
  minReplicas: 2
  # Each worker may open 18 connections, and PostgreSQL allows 100 by default.
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: query }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: cortex-query } }
