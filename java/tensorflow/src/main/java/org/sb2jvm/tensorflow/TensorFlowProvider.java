package org.sb2jvm.tensorflow;

import org.sb2jvm.Engine;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.EngineProvider;

/** Provides {@link Engine#TENSORFLOW}. */
public final class TensorFlowProvider implements EngineProvider {
  /** Called by {@link java.util.ServiceLoader}. */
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
