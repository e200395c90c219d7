package org.sb2jvm.engine;

import java.util.Arrays;

/** Fills a buffer with contiguous runs of numbers from other buffers. */
final class CopyStep extends PlanStep {
  /**
   * If the contiguous runs to copy are shorter than this on average, copying single numbers is
   * faster.
   */
  private static final int MIN_MEAN_RUN_LENGTH_FOR_ARRAYCOPY = 8;

  /**
   * This array describes each contiguous run to copy, in the output's order, by three entries: the
   * index of the source buffer, the start in that buffer, and the length.
   */
  private final int[] runs;

  private CopyStep(Tensor output, Tensor[] parts, int[] runs) {
    super(output, parts);
    this.runs = runs;
  }

  /**
   * Returns the tensor with its numbers in row-major order. It plans a copy only if they are not in
   * that order already.
   */
  static Tensor toRowMajor(PlanBuilder builder, Tensor source) {
    if (source.positions == null) {
      return source;
    }
    if (builder.isKnownZeros(source)) {
      return builder.knownZeros(source.shape);
    }
    Tensor result = builder.allocateTensor(source.shape);
    int[] runs = contiguousRunsIfLongEnough(source);
    builder.addOrConstantFoldStep(
        runs == null
            ? new GatherStep(result, source)
            : new CopyStep(result, new Tensor[] {source}, runs));
    if (builder.isSparse(source)) {
      builder.markSparse(result);
    }
    return result;
  }

  /**
   * Returns the tensor in a buffer without gaps, as an elementwise step needs. Numbers that must be
   * copied keep their order in memory, as they then move in the longest runs.
   */
  static Tensor toCompactBuffer(PlanBuilder builder, Tensor source) {
    if (source.isPermutationOfBuffer()) {
      return source;
    }
    if (isStrictlyIncreasing(source.positions)) {
      return toRowMajor(builder, source);
    }
    int[] sorted = source.positions.clone();
    Arrays.sort(sorted);
    if (!isStrictlyIncreasing(sorted)) {
      // The tensor view repeats some numbers of its buffer, as after broadcasting.
      return toRowMajor(builder, source);
    }
    int[] ranks = new int[source.size];
    for (int i = 0; i < ranks.length; i++) {
      ranks[i] = Arrays.binarySearch(sorted, source.positions[i]);
    }
    Tensor moved = toRowMajor(builder, new Tensor(source.slot, source.shape, sorted));
    return new Tensor(moved.slot, source.shape, ranks);
  }

  private static boolean isStrictlyIncreasing(int[] positions) {
    for (int i = 1; i < positions.length; i++) {
      if (positions[i] <= positions[i - 1]) {
        return false;
      }
    }
    return true;
  }

  static Tensor concat(PlanBuilder builder, int axis, Tensor... parts) {
    if (parts.length == 1) {
      return parts[0];
    }
    int[] across = Shapes.withDimension(parts[0].shape, axis, 1);
    long length = 0;
    for (Tensor part : parts) {
      if (!Arrays.equals(
          Shapes.withDimension(part.requireRank(across.length).shape, axis, 1), across)) {
        throw Shapes.shapeMismatchError(parts[0].shape, part.shape);
      }
      length += part.shape[axis];
    }
    Tensor result =
        builder.allocateTensor(Shapes.withDimension(across, axis, Shapes.clampToInt(length)));
    Tensor[] sources = parts.clone();
    for (int i = 0; i < parts.length; i++) {
      if (parts[i].positions != null && contiguousRunsIfLongEnough(parts[i]) == null) {
        sources[i] = toRowMajor(builder, parts[i]);
      }
    }
    int[] runs = listContiguousRuns(sources, Shapes.elementCount(across, 0, axis), result.size);
    builder.addOrConstantFoldStep(new CopyStep(result, sources, runs));
    if (areSparse(builder, parts)) {
      builder.markSparse(result);
    }
    return result;
  }

  private static boolean areSparse(PlanBuilder builder, Tensor[] parts) {
    for (Tensor part : parts) {
      if (!builder.isSparse(part) && !builder.isKnownZeros(part)) {
        return false;
      }
    }
    return true;
  }

  /**
   * Returns the contiguous runs in which a tensor lies in its buffer, or null if they are too short
   * to be worth copying as runs.
   */
  private static int[] contiguousRunsIfLongEnough(Tensor source) {
    return listContiguousRuns(
        new Tensor[] {source}, 1, Math.max(1, source.size / MIN_MEAN_RUN_LENGTH_FOR_ARRAYCOPY));
  }

  /**
   * Lists the contiguous runs to copy for a concatenation, which takes one block from each part in
   * turn. Returns null if there would be more than {@code most} runs.
   */
  private static int[] listContiguousRuns(Tensor[] parts, int blocks, int most) {
    int[] runs = new int[3];
    int used = 0;
    for (int block = 0; block < blocks; block++) {
      for (Tensor part : parts) {
        int end = (block + 1) * (part.size / blocks);
        for (int i = block * (part.size / blocks); i < end; used += 3) {
          if (used == 3 * most) {
            return null;
          }
          if (used == runs.length) {
            runs = Arrays.copyOf(runs, 2 * used);
          }
          int length = contiguousRunLength(part, i, end);
          runs[used] = part.slot;
          runs[used + 1] = part.bufferPositionOf(i);
          runs[used + 2] = length;
          i += length;
        }
      }
    }
    return Arrays.copyOf(runs, used);
  }

  private static int contiguousRunLength(Tensor tensor, int start, int end) {
    int next = tensor.positions == null ? end : start + 1;
    while (next < end && tensor.positions[next] == tensor.positions[next - 1] + 1) {
      next++;
    }
    return next - start;
  }

  @Override
  void run(PlanMemory memory) {
    float[] out = memory.buffers[output];
    int filled = 0;
    for (int i = 0; i < runs.length; i += 3) {
      System.arraycopy(memory.buffers[runs[i]], runs[i + 1], out, filled, runs[i + 2]);
      filled += runs[i + 2];
    }
  }

  /**
   * Fills a buffer with numbers that it reads one by one from listed positions of another buffer.
   */
  private static final class GatherStep extends PlanStep {
    private final int[] positions;

    GatherStep(Tensor output, Tensor source) {
      super(output, source);
      this.positions = source.positions;
    }

    @Override
    void run(PlanMemory memory) {
      float[] source = memory.buffers[inputs[0]];
      float[] out = memory.buffers[output];
      for (int i = 0; i < positions.length; i++) {
        out[i] = source[positions[i]];
      }
    }
  }
}
