package org.sb2jvm;

/** A policy cannot be loaded, or cannot give a valid action. The message names the cause. */
public class PolicyException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates an exception with no cause. */
  public PolicyException(String message) {
    super(message);
  }

  /** Creates an exception that keeps the failure behind it. */
  public PolicyException(String message, Throwable cause) {
    super(message, cause);
  }

  /** Returns an exception of the same class, which has that message and this one as its cause. */
  PolicyException reworded(String message) {
    return new PolicyException(message, this);
  }
}
