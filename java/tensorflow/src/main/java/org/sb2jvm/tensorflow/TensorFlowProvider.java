package org.sb2jvm.tensorflow;

import org.sb2jvm.Engine;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.EngineProvider;

/** Provides {@link Engine#TENSORFLOW}. */
public final class TensorFlowProvider implements EngineProvider {
  /** Creates the provider. {@link java.util.ServiceLoader} calls this constructor. */
  public TensorFlowProvider() {}

  @Override
  public Engine engine() {
    return Engine.TENSORFLOW;
  }

  @Override
  public Backend open(byte[] model) {
    return new TensorFlowBackend(model);
  }
}
