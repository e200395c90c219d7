package org.sb2jvm.onnxruntime;

import org.sb2jvm.Engine;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.EngineProvider;

/** Provides {@link Engine#ONNX_RUNTIME}. */
public final class OnnxRuntimeProvider implements EngineProvider {
  /** Creates the provider. {@link java.util.ServiceLoader} calls this constructor. */
  public OnnxRuntimeProvider() {}

  @Override
  public Engine engine() {
    return Engine.ONNX_RUNTIME;
  }

  @Override
  public Backend open(byte[] model) {
    return new OnnxRuntimeBackend(model);
  }
}
