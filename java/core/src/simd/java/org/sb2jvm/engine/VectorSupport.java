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
  private static final int MIN_LANES = 4;
  private static final int MAX_LANES = 16;

  private VectorSupport() {}

  static boolean compilesToSimd() {
    HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
    boolean compiledByC2 =
        isJvmFlagOn(vm, "UseCompiler")
            && !isJvmFlagOn(vm, "UseJVMCICompiler")
            && !System.getProperty("java.vm.info", "").contains("emulated-client")
            && Integer.parseInt(vm.getVMOption("TieredStopAtLevel").getValue()) >= C2_TIER;
    int lanes = FloatVector.SPECIES_PREFERRED.length();
    return compiledByC2 && lanes >= MIN_LANES && lanes <= MAX_LANES;
  }

  private static boolean isJvmFlagOn(HotSpotDiagnosticMXBean vm, String flag) {
    try {
      return Boolean.parseBoolean(vm.getVMOption(flag).getValue());
    } catch (IllegalArgumentException e) {
      // The JVM lacks the requested -XX flag, or hides it because it is experimental and unset.
      return false;
    }
  }
}
