package org.sb2jvm.engine;

/** Picks the fastest implementation of the engine's inner loops that this JVM can run. */
final class KernelChoice {
  /** These are the fastest inner loops that this JVM runs well. */
  static final Kernels FASTEST_KERNELS = chooseFastestKernels();

  private KernelChoice() {}

  private static Kernels chooseFastestKernels() {
    Kernels fused = loadKernelsByName(".FmaKernels");
    if (fused == null) {
      return new Kernels();
    }
    Kernels vector = hasVectorApi() ? loadKernelsByName(".VectorWarmUp") : null;
    return vector == null ? fused : vector;
  }

  private static boolean hasVectorApi() {
    try {
      Class.forName("jdk.incubator.vector.FloatVector", false, null);
      return true;
    } catch (ClassNotFoundException e) {
      return false;
    }
  }

  /**
   * Loads by reflection the inner loops that need a later Java than this class does, or returns
   * null if this JVM cannot run them. The class name is relative, because stand-alone jars relocate
   * this package.
   */
  private static Kernels loadKernelsByName(String relativeName) {
    String name = Kernels.class.getName().replace(".Kernels", relativeName);
    try {
      return (Kernels) Class.forName(name).getDeclaredMethod("createIfSupported").invoke(null);
    } catch (ReflectiveOperationException | LinkageError e) {
      return null;
    }
  }
}
