package org.sb2jvm;

/**
 * This is thrown if a policy cannot be loaded, or cannot give a valid action. The message names the
 * cause.
 */
public class PolicyException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates an exception with no cause. */
  public PolicyException(String message) {
    super(message);
  }

  /** Creates an exception with a message and the failure that caused it. */
  public PolicyException(String message, Throwable cause) {
    super(message, cause);
  }

  /**
   * Returns an exception of the same class with the given message, whose cause is this exception.
   */
  PolicyException withMessage(String message) {
    return new PolicyException(message, this);
  }
}
