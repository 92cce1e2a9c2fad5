package shop;

import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonPropertyDescription;
import cortex.tool.v1.Run;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.logging.Logger;
import shop.toolkit.Refusal;
import shop.toolkit.ToolServer;
import shop.toolkit.Tools;

/** A shop's tools for cortex-host. Run it with {@code TOOLS_KEY=… mvn -q compile exec:java}. */
public final class Shop {
  private static final Logger LOG = Logger.getLogger(Shop.class.getName());

  record Order(@JsonIgnore long tenant, String number, String status, long totalCents) {}

  private static final List<Order> ORDERS =
      List.of(
          new Order(1, "SO-1042", "shipped", 12_900),
          new Order(1, "SO-1043", "pending", 4_300),
          new Order(2, "SO-2001", "shipped", 7_800));

  record FindOrder(
      @JsonProperty(required = true) @JsonPropertyDescription("The order's number, such as SO-1042")
          String number) {}

  record Refund(
      @JsonProperty(required = true) @JsonPropertyDescription("The order's number") String number,
      @JsonProperty(required = true) @JsonPropertyDescription("How much to pay back")
          long amountCents) {}

  record Refunded(long refundedCents) {}

  private Shop() {}

  /** Looks only among the orders of the user's own tenant. */
  private static Optional<Order> ownOrder(String number, Run run) {
    long tenant =
        Tools.verifiedClaims(run)
            .map(claims -> claims.path("tenant_id"))
            .filter(claim -> claim.isIntegralNumber() && claim.canConvertToLong())
            .orElseThrow(() -> Refusal.forbidden("Only a signed-in user has orders."))
            .longValue();
    return ORDERS.stream()
        .filter(order -> order.tenant() == tenant && order.number().equals(number))
        .findFirst();
  }

  private static Refunded refund(Refund input, Run run) {
    Order order =
        ownOrder(input.number(), run)
            .orElseThrow(() -> Refusal.invalidRequest("There is no such order."));
    if (!order.status().equals("shipped")) {
      throw Refusal.unsupported("Only a shipped order can be refunded.");
    }
    if (input.amountCents() < 1 || input.amountCents() > order.totalCents()) {
      throw Refusal.invalidRequest("Refund from 1 to " + order.totalCents() + " cents.");
    }
    return new Refunded(input.amountCents());
  }

  /** Stands for a look in your session store. */
  private static Optional<Tools.User> session(String token) {
    return token.equals("sample-session") ? account("sample-user") : Optional.empty();
  }

  /** Stands for a look in your table of users. */
  private static Optional<Tools.User> account(String id) {
    return id.equals("sample-user")
        ? Optional.of(new Tools.User(id, Map.of("sub", id, "tenant_id", 1)))
        : Optional.empty();
  }

  /** Declares the tools, and serves them until the process is stopped. */
  public static void main(String[] args) throws Exception {
    Tools tools =
        new Tools()
            .variable(
                "userName",
                "The signed-in user",
                "guest",
                run -> run.getUserId().isEmpty() ? "guest" : run.getUserId())
            .variable(
                "refundDays", "How many days a customer has to ask for a refund", 30, run -> 30)
            .tool(
                Tools.named("findOrder", "Find an order by its number.").setReadOnly(true),
                FindOrder.class,
                Order.class,
                (input, run) -> ownOrder(input.number(), run).orElse(null))
            .tool(
                Tools.named("refund", "Pay back part or all of a shipped order.")
                    .setRequiresApproval(true),
                Refund.class,
                Refunded.class,
                Shop::refund)
            .identifyUsers(Shop::session)
            .lookUpUsers(Shop::account)
            .onApprovalRequested(
                run -> LOG.info("approval requested in thread " + run.getThreadId()));
    if (System.getenv("TOOLS_SELF_TEST") != null) {
      SelfTest.addTo(tools);
    }
    ToolServer.serve("java-tools", tools);
  }
}
