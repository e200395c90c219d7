package org.sb2jvm.engine;

/** Picks the kernels for this JVM. */
final class KernelChoice {
  /** These are the fastest kernels that this JVM runs well. */
  static final Kernels BEST = choose();

  private KernelChoice() {}

  private static Kernels choose() {
    Kernels fused = load(".FmaKernels");
    if (fused == null) {
      return new Kernels();
    }
    Kernels vector = hasVectorApi() ? load(".VectorWarmUp") : null;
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
   * Returns kernels that need a later Java than this class does, or null if this JVM cannot run
   * them. The name is relative, because stand-alone jars relocate this package.
   */
  private static Kernels load(String relativeName) {
    String name = Kernels.class.getName().replace(".Kernels", relativeName);
    try {
      return (Kernels) Class.forName(name).getDeclaredMethod("kernels").invoke(null);
    } catch (ReflectiveOperationException | LinkageError e) {
      return null;
    }
  }
}
