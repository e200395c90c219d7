package org.sb2jvm.engine;

/** The Java engine cannot run this graph exactly; another engine may. */
public final class UnsupportedModelException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  UnsupportedModelException(String message) {
    super(message);
  }
}
