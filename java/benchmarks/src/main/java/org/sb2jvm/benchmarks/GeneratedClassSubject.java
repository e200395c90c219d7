package org.sb2jvm.benchmarks;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.file.Path;

/**
 * Runs a policy through the class of an exported jar. The jar is on the class path, and the class
 * is named as the model's folder.
 */
final class GeneratedClassSubject implements Subject {
  private final MethodHandle getActionInto;
  private final int observationSize;
  private final float[] action;

  GeneratedClassSubject(Path folder) {
    try {
      Class<?> type = Class.forName(folder.getFileName().toString());
      observationSize = type.getField("OBSERVATION_SIZE").getInt(null);
      action = new float[type.getField("ACTION_SIZE").getInt(null)];
      MethodType signature = MethodType.methodType(void.class, float[].class, float[].class);
      Object agent = type.getConstructor().newInstance();
      getActionInto = MethodHandles.lookup().bind(agent, "getActionInto", signature);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public int observationSize() {
    return observationSize;
  }

  @Override
  public void act(float[] observation) {
    try {
      getActionInto.invokeExact(observation, action);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public void act(float[][] observations) {
    throw new UnsupportedOperationException("The generated class is timed in single calls only");
  }

  @Override
  public void close() {}
}
