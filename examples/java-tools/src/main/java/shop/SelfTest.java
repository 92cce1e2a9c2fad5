package shop;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonRawValue;
import cortex.tool.v1.Run;
import io.grpc.Context;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.logging.Logger;
import shop.toolkit.Tools;

/** A tool for cortex-host's own tests, which misbehaves on request. Leave it out of your copy. */
final class SelfTest {
  private static final Logger LOG = Logger.getLogger(SelfTest.class.getName());

  record Input(@JsonProperty(required = true) String action, long value, String text) {
    Input {
      if (action.equals("failEarly")) {
        throw new IllegalStateException("the password is swordfish");
      }
    }
  }

  record Echo(long value, int textLength, List<String> seen, @JsonRawValue String context) {}

  private SelfTest() {}

  static void addTo(Tools tools) {
    var tool = Tools.named("selfTest", "Echo, wait, fail or crash.");
    tools.tool(tool, Input.class, Echo.class, SelfTest::act);
  }

  private static Echo act(Input input, Run run) throws InterruptedException {
    switch (input.action()) {
      case "wait" -> awaitCancellation();
      case "fail" -> throw Status.INVALID_ARGUMENT
          .withDescription("the password is swordfish")
          .asRuntimeException();
      case "crash" -> throw new AssertionError("the password is swordfish");
      default -> { }
    }
    var seen =
        List.of(
            run.getAgentName(),
            run.getThreadId(),
            run.getUserId(),
            run.getToolCallId(),
            run.getToken());
    int textLength = input.text() == null ? 0 : input.text().length();
    return new Echo(input.value(), textLength, seen, run.getContextJson());
  }

  private static void awaitCancellation() throws InterruptedException {
    var cancelled = new CountDownLatch(1);
    Context.current().addListener(context -> cancelled.countDown(), Runnable::run);
    LOG.info("began waiting");
    cancelled.await();
    LOG.info("stopped waiting");
  }
}
