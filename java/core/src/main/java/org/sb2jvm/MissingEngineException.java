package org.sb2jvm;

/**
 * This is thrown if the engine that a policy needs is not on the class path. The message names the
 * artifact to add.
 */
public final class MissingEngineException extends PolicyException {
  private static final long serialVersionUID = 1L;

  MissingEngineException(String message, Throwable cause) {
    super(message, cause);
  }

  @Override
  PolicyException withMessage(String message) {
    return new MissingEngineException(message, this);
  }
}
