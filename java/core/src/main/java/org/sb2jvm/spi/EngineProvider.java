package org.sb2jvm.spi;

import org.sb2jvm.Engine;

/**
 * An engine in a jar of its own, found by {@link java.util.ServiceLoader}. Only {@link #open} may
 * touch its native library.
 */
public interface EngineProvider {
  /** Returns the engine that this provides. */
  Engine engine();

  /**
   * Loads a graph.
   *
   * @param model an ONNX file, or for TensorFlow a {@code saved_model.pb}, with a good checksum
   */
  Backend open(byte[] model);
}
