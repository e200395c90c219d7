package org.sb2jvm;

import org.sb2jvm.engine.Program;

/**
 * Decides which calls are faster on ONNX Runtime than on the Java engine.
 *
 * <p>The rule reads only the network's shapes and the Java engine's kernels. It times nothing, so a
 * run can be repeated. Work is counted in multiply-adds, and the thresholds are where the two
 * engines met in measurements of dense, recurrent and convolutional networks. The exporter's {@code
 * engine_rule.py} repeats the rule for single calls.
 */
final class EngineRule {
  /** From this much work in a call, ONNX Runtime's loops repay the cost of calling them. */
  private static final long PLAIN_WORK = 1 << 17;

  /** The Vector API's kernels keep up with ONNX Runtime until a call has this much work. */
  private static final long VECTOR_WORK = 1 << 21;

  /** The Java engine skips a relu's zeros, which pays best in batches smaller than this. */
  private static final int SMALL_BATCH = 16;

  private EngineRule() {}

  /** Returns the smallest batch that is faster on ONNX Runtime, or 1 if single calls are too. */
  static int fewestNativeRows(Program program) {
    boolean hasVectorKernels = Program.kernels().equals("vector");
    return fewestNativeRows(program.work(), program.sharedWeightWork(), hasVectorKernels);
  }

  static int fewestNativeRows(long work, long sharedWeightWork, boolean hasVectorKernels) {
    long enoughWork = hasVectorKernels ? VECTOR_WORK : PLAIN_WORK;
    // A network that mostly applies the same weights at many positions is like a batch by itself.
    if (sharedWeightWork >= enoughWork && 2 * sharedWeightWork > work) {
      return 1;
    }
    int rows = Math.max(SMALL_BATCH, rowsToReach(enoughWork, work));
    // Even a small batch of a very large network is faster on ONNX Runtime.
    return Math.max(2, Math.min(rows, rowsToReach(VECTOR_WORK, work)));
  }

  private static int rowsToReach(long totalWork, long workOfRow) {
    return workOfRow == 0 ? Integer.MAX_VALUE : (int) ((totalWork + workOfRow - 1) / workOfRow);
  }
}
