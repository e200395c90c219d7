package org.sb2jvm.engine;

/** Picks the kernels for this JVM. */
final class KernelChoice {
  private KernelChoice() {}

  static Kernels best() {
    try {
      Class.forName("jdk.incubator.vector.FloatVector", false, null);
      // By name, as the class needs Java 17; relative, as stand-alone jars relocate this package.
      String name = Kernels.class.getName().replace(".Kernels", ".VectorSupport");
      return (Kernels) Class.forName(name).getDeclaredMethod("kernels").invoke(null);
    } catch (ReflectiveOperationException | LinkageError e) {
      // The JVM started without the module, or has one that our classes do not link against.
      return new PlainKernels();
    }
  }
}
