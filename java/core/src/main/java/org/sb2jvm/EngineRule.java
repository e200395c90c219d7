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
  /**
   * A call with at least this many multiply-adds is faster on ONNX Runtime than on the Java
   * engine's plain loops, despite the cost of a native call.
   */
  private static final long PLAIN_BREAK_EVEN_MULTIPLY_ADDS = 1 << 17;

  /**
   * The Java engine's Vector API loops keep up with ONNX Runtime until a call has this many
   * multiply-adds.
   */
  private static final long VECTOR_BREAK_EVEN_MULTIPLY_ADDS = 1 << 21;

  /**
   * The Java engine skips the inputs that a relu has set to zero, which helps it most in batches
   * with fewer rows than this.
   */
  private static final int SMALL_BATCH_ROW_LIMIT = 16;

  private EngineRule() {}

  /** Returns the smallest batch that is faster on ONNX Runtime, or 1 if single calls are too. */
  static int minBatchForOnnxRuntime(Program program) {
    boolean hasVectorKernels = Program.kernels().equals("vector");
    return minBatchForOnnxRuntime(
        program.operationsPerRow(), program.sharedWeightOperations(), hasVectorKernels);
  }

  static int minBatchForOnnxRuntime(long work, long sharedWeightWork, boolean hasVectorKernels) {
    long enoughWork =
        hasVectorKernels ? VECTOR_BREAK_EVEN_MULTIPLY_ADDS : PLAIN_BREAK_EVEN_MULTIPLY_ADDS;
    // A network that mostly reuses its weights at many positions, as convolutions do, gains from
    // ONNX Runtime even for one observation.
    if (sharedWeightWork >= enoughWork && 2 * sharedWeightWork > work) {
      return 1;
    }
    int rows = Math.max(SMALL_BATCH_ROW_LIMIT, rowsToReachMultiplyAdds(enoughWork, work));
    // Even a small batch of a very large network is faster on ONNX Runtime.
    return Math.max(
        2, Math.min(rows, rowsToReachMultiplyAdds(VECTOR_BREAK_EVEN_MULTIPLY_ADDS, work)));
  }

  private static int rowsToReachMultiplyAdds(long totalWork, long workOfRow) {
    return workOfRow == 0 ? Integer.MAX_VALUE : (int) ((totalWork + workOfRow - 1) / workOfRow);
  }
}
