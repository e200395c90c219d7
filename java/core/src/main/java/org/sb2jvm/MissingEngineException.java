package org.sb2jvm;

/** The engine that a policy needs is not on the class path. The message names its artifact. */
public final class MissingEngineException extends PolicyException {
  private static final long serialVersionUID = 1L;

  MissingEngineException(String message, Throwable cause) {
    super(message, cause);
  }

  @Override
  PolicyException reworded(String message) {
    return new MissingEngineException(message, this);
  }
}
