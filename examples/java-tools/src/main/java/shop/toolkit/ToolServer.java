package shop.toolkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.InsecureServerCredentials;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerCredentials;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.Status;
import io.grpc.TlsServerCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.HealthStatusManager;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import io.opentelemetry.api.OpenTelemetry;
import io.opentelemetry.instrumentation.grpc.v1_6.GrpcTelemetry;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.security.MessageDigest;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.logging.Logger;

/** Serves tools over gRPC, with health and reflection, the caller's key checked, and tracing. */
public final class ToolServer {
  private static final Logger LOG = Logger.getLogger(ToolServer.class.getName());
  private static final int MAX_REQUEST_BYTES = 16 << 20;
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  private ToolServer() {}

  /** Listens on TOOLS_LISTEN, for callers with TOOLS_KEY. The name is for traces. */
  public static void serve(String name, Tools tools) throws IOException, InterruptedException {
    String key = System.getenv().getOrDefault("TOOLS_KEY", "");
    URI listen = URI.create("//" + System.getenv().getOrDefault("TOOLS_LISTEN", "127.0.0.1:50052"));
    var address = new InetSocketAddress(listen.getHost(), listen.getPort());
    if (key.isEmpty()
        && file("TOOLS_CLIENT_CA") == null
        && !address.getAddress().isLoopbackAddress()) {
      throw new IllegalStateException(
          "a tool service believes its caller, so it needs a key or mutual TLS to listen on "
              + address);
    }
    var traced = GrpcTelemetry.create(startTracing(name)).createServerInterceptor();
    Server server =
        NettyServerBuilder.forAddress(address, transportSecurity())
            .maxInboundMessageSize(MAX_REQUEST_BYTES)
            .addService(ServerInterceptors.intercept(new Calls(tools), new RequireKey(key), traced))
            .addService(new HealthStatusManager().getHealthService())
            .addService(ProtoReflectionServiceV1.newInstance())
            .build()
            .start();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> drain(server)));
    LOG.info("the tool service listens on " + listen.getHost() + ":" + server.getPort());
    server.awaitTermination();
  }

  /** Serves TOOLS_TLS_CERT and TOOLS_TLS_KEY, if set, to callers from TOOLS_CLIENT_CA, if set. */
  private static ServerCredentials transportSecurity() throws IOException {
    File certificate = file("TOOLS_TLS_CERT");
    File key = file("TOOLS_TLS_KEY");
    File authority = file("TOOLS_CLIENT_CA");
    if (certificate == null && key == null && authority == null) {
      return InsecureServerCredentials.create();
    }
    if (certificate == null || key == null) {
      throw new IllegalStateException("TLS needs both TOOLS_TLS_CERT and TOOLS_TLS_KEY");
    }
    var tls = TlsServerCredentials.newBuilder().keyManager(certificate, key);
    if (authority != null) {
      tls.trustManager(authority).clientAuth(TlsServerCredentials.ClientAuth.REQUIRE);
    }
    return tls.build();
  }

  private static File file(String variable) {
    String path = System.getenv().getOrDefault(variable, "");
    return path.isEmpty() ? null : new File(path);
  }

  private static void drain(Server server) {
    try {
      server.shutdown().awaitTermination(25, TimeUnit.SECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Continues the gateway's traces, and exports them if the OTEL_* variables name a collector. */
  private static OpenTelemetry startTracing(String name) {
    boolean hasCollector =
        System.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != null
            || System.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != null;
    var defaults =
        Map.of(
            "otel.service.name", name,
            "otel.exporter.otlp.protocol", "http/protobuf",
            "otel.traces.exporter", hasCollector ? "otlp" : "none",
            "otel.metrics.exporter", "none",
            "otel.logs.exporter", "none");
    return AutoConfiguredOpenTelemetrySdk.builder()
        .addPropertiesSupplier(() -> defaults)
        .build()
        .getOpenTelemetrySdk();
  }

  private record RequireKey(String key) implements ServerInterceptor {
    @Override
    public <I, O> ServerCall.Listener<I> interceptCall(
        ServerCall<I, O> call, Metadata headers, ServerCallHandler<I, O> next) {
      byte[] offered = Objects.requireNonNullElse(headers.get(AUTHORIZATION), "").getBytes(UTF_8);
      if (key.isEmpty() || MessageDigest.isEqual(offered, ("Bearer " + key).getBytes(UTF_8))) {
        return next.startCall(call, headers);
      }
      var refusal = Status.UNAUTHENTICATED.withDescription("The key is wrong or missing.");
      call.close(refusal, new Metadata());
      return new ServerCall.Listener<>() {};
    }
  }
}
