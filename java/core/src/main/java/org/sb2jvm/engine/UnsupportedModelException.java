package org.sb2jvm.engine;

/**
 * This is thrown if the Java engine cannot run a graph exactly. Another engine may be able to run
 * it.
 */
public final class UnsupportedModelException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  UnsupportedModelException(String message) {
    super(message);
  }
}
