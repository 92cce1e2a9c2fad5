package shop.toolkit;

import cortex.tool.v1.CallToolRequest;
import cortex.tool.v1.CallToolResponse;
import cortex.tool.v1.DescribeRequest;
import cortex.tool.v1.DescribeResponse;
import cortex.tool.v1.NotifyApprovalRequestedRequest;
import cortex.tool.v1.NotifyApprovalRequestedResponse;
import cortex.tool.v1.ResolveSubjectRequest;
import cortex.tool.v1.ResolveSubjectResponse;
import cortex.tool.v1.ResolveUserRequest;
import cortex.tool.v1.ResolveUserResponse;
import cortex.tool.v1.ResolveVariablesRequest;
import cortex.tool.v1.ResolveVariablesResponse;
import cortex.tool.v1.ToolServiceGrpc;
import cortex.tool.v1.VerifyTokenRequest;
import cortex.tool.v1.VerifyTokenResponse;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.util.LinkedHashMap;
import java.util.concurrent.Callable;
import java.util.logging.Level;
import java.util.logging.Logger;

/** The declared tools behind the gRPC contract. */
final class Calls extends ToolServiceGrpc.ToolServiceImplBase {
  private static final Logger LOG = Logger.getLogger(Calls.class.getName());

  private final Tools tools;
  private final DescribeResponse manifest;

  Calls(Tools tools) {
    this.tools = tools;
    this.manifest = tools.manifest.build();
  }

  @Override
  public void describe(DescribeRequest request, StreamObserver<DescribeResponse> reply) {
    answer(reply, () -> manifest);
  }

  @Override
  public void resolveVariables(
      ResolveVariablesRequest request, StreamObserver<ResolveVariablesResponse> reply) {
    answer(reply, () -> {
      var values = new LinkedHashMap<String, Object>();
      tools.variables.forEach((name, resolve) -> values.put(name, resolve.apply(request.getRun())));
      return ResolveVariablesResponse.newBuilder().setValuesJson(json(values)).build();
    });
  }

  @Override
  public void callTool(CallToolRequest request, StreamObserver<CallToolResponse> reply) {
    answer(reply, () -> {
      var handler = tools.handlers.get(request.getName());
      if (handler == null) {
        throw new Refusal(Status.Code.NOT_FOUND, "There is no such tool.");
      }
      Object output = handler.handle(request.getInputJson(), request.getRun());
      return CallToolResponse.newBuilder().setOutputJson(json(output)).build();
    });
  }

  @Override
  public void verifyToken(VerifyTokenRequest request, StreamObserver<VerifyTokenResponse> reply) {
    answer(reply, () -> {
      var response = VerifyTokenResponse.newBuilder();
      var user = tools.identify.apply(request.getToken());
      if (user.isPresent()) {
        response.setSubject(user.get().id()).setClaimsJson(json(user.get().claims()));
      }
      return response.build();
    });
  }

  @Override
  public void resolveUser(ResolveUserRequest request, StreamObserver<ResolveUserResponse> reply) {
    answer(reply, () -> {
      var user = tools.identify.apply(request.getToken());
      var claims = user.orElseThrow(() -> Refusal.forbidden("Sign in again.")).claims();
      return ResolveUserResponse.newBuilder().setClaimsJson(json(claims)).build();
    });
  }

  @Override
  public void resolveSubject(
      ResolveSubjectRequest request, StreamObserver<ResolveSubjectResponse> reply) {
    answer(reply, () -> {
      var user =
          tools.lookUp.apply(request.getSubject(), Tools.JSON.readTree(request.getClaimsJson()));
      var claims = user.orElseThrow(() -> Refusal.forbidden("There is no such user.")).claims();
      return ResolveSubjectResponse.newBuilder().setClaimsJson(json(claims)).build();
    });
  }

  @Override
  public void notifyApprovalRequested(
      NotifyApprovalRequestedRequest request,
      StreamObserver<NotifyApprovalRequestedResponse> reply) {
    answer(reply, () -> {
      tools.approvalRequested.accept(request.getRun());
      return NotifyApprovalRequestedResponse.getDefaultInstance();
    });
  }

  private static String json(Object value) throws Exception {
    return Tools.JSON.writeValueAsString(value);
  }

  /** Logs any failure but a refusal, such as another service's status, instead of passing it on. */
  private static <T> void answer(StreamObserver<T> reply, Callable<T> work) {
    try {
      reply.onNext(work.call());
      reply.onCompleted();
    } catch (Refusal refusal) {
      reply.onError(refusal.status().asException());
    } catch (Exception error) {
      LOG.log(Level.SEVERE, "a handler failed", error);
      reply.onError(Status.INTERNAL.withDescription("The service's log says why.").asException());
    }
  }
}
