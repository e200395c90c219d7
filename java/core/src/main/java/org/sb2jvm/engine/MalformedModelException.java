package org.sb2jvm.engine;

/**
 * This is thrown if bytes are not a whole ONNX model: they are truncated, corrupt or of another
 * format.
 */
public final class MalformedModelException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  MalformedModelException(String message) {
    super(message);
  }
}
