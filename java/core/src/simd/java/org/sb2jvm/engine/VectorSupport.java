package org.sb2jvm.engine;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import jdk.incubator.vector.FloatVector;

/**
 * Decides whether this JVM compiles the Vector API to vector instructions. Where it does not, the
 * API still works, but far slower than plain loops.
 */
final class VectorSupport {
  private static final int C2_TIER = 4;
  private static final int FEWEST_LANES = 4;

  private VectorSupport() {}

  /** Called by name from {@link Kernels}, which takes any exception as a no. */
  static Kernels kernels() {
    HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
    boolean compiledByC2 =
        isOn(vm, "UseCompiler")
            && !isOn(vm, "UseJVMCICompiler")
            && !System.getProperty("java.vm.info", "").contains("emulated-client")
            && Integer.parseInt(vm.getVMOption("TieredStopAtLevel").getValue()) >= C2_TIER;
    int lanes = FloatVector.SPECIES_PREFERRED.length();
    // Without the instruction, a fused multiply-add is computed with BigDecimal.
    boolean fast =
        compiledByC2 && isOn(vm, "UseFMA") && lanes >= FEWEST_LANES && lanes <= Kernels.PADDING;
    return fast ? linked(new VectorKernels()) : new PlainKernels();
  }

  /** Calls each method of the API that we use, so that a JDK which changed one fails here. */
  private static Kernels linked(Kernels kernels) {
    float[] zeros = new float[Kernels.PADDING];
    float[] out = new float[Kernels.PADDING];
    kernels.tanh(zeros, out, 1);
    kernels.add(zeros, zeros, out, 1);
    kernels.subtract(zeros, zeros, out, 1);
    return kernels;
  }

  private static boolean isOn(HotSpotDiagnosticMXBean vm, String flag) {
    try {
      return Boolean.parseBoolean(vm.getVMOption(flag).getValue());
    } catch (IllegalArgumentException e) {
      // The JVM lacks the flag, or hides it because it is experimental and unset.
      return false;
    }
  }
}
