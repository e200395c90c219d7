package org.sb2jvm.spi;

import org.sb2jvm.Engine;

/**
 * Provides an inference engine from a jar of its own, and is found by {@link
 * java.util.ServiceLoader}. Only {@link #open} may touch the engine's native library.
 */
public interface EngineProvider {
  /** Returns the engine that this provider supplies. */
  Engine engine();

  /**
   * Loads a graph.
   *
   * @param model an ONNX file, or for TensorFlow a {@code saved_model.pb}, with a good checksum
   */
  Backend open(byte[] model);
}
