package shop.toolkit;

import io.grpc.Status;

/** Refuses a call. It is the only exception whose message reaches the agent. */
public final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;

  Refusal(Status.Code code, String message) {
    super(message);
    this.code = code;
  }

  /** The input is wrong. Say what would work. */
  public static Refusal invalidRequest(String message) {
    return new Refusal(Status.Code.INVALID_ARGUMENT, message);
  }

  /** This user may not do this. */
  public static Refusal forbidden(String message) {
    return new Refusal(Status.Code.PERMISSION_DENIED, message);
  }

  /** The request is understood, but cannot be done. */
  public static Refusal unsupported(String message) {
    return new Refusal(Status.Code.FAILED_PRECONDITION, message);
  }

  Status status() {
    return code.toStatus().withDescription(getMessage());
  }
}
