package org.sb2jvm.engine;

import java.util.Arrays;

/** Fills a buffer with contiguous runs of numbers from other buffers. */
final class Copy extends Step {
  /** If the runs are shorter than this on average, copying single numbers is faster. */
  private static final int SHORTEST_MEAN_RUN = 8;

  /**
   * Each run has three entries here, in the output's order: the source's slot, the start in the
   * source, and the length.
   */
  private final int[] runs;

  private Copy(Tensor output, Tensor[] parts, int[] runs) {
    super(output, parts);
    this.runs = runs;
  }

  /** Returns the tensor with its numbers in row-major order, moving them only if they are not. */
  static Tensor inOrder(Schedule schedule, Tensor source) {
    if (source.positions == null) {
      return source;
    }
    if (schedule.isAbsent(source)) {
      return schedule.absent(source.shape);
    }
    Tensor result = schedule.allocate(source.shape);
    int[] runs = longRuns(source);
    schedule.add(
        runs == null ? new Pick(result, source) : new Copy(result, new Tensor[] {source}, runs));
    if (schedule.isSparse(source)) {
      schedule.markSparse(result);
    }
    return result;
  }

  /**
   * Returns the tensor in a buffer of its own size, for an elementwise step. Numbers that must move
   * keep their order in the buffer, as they then move in the longest runs.
   */
  static Tensor compact(Schedule schedule, Tensor source) {
    if (source.isPermutation()) {
      return source;
    }
    if (rises(source.positions)) {
      return inOrder(schedule, source);
    }
    int[] sorted = source.positions.clone();
    Arrays.sort(sorted);
    if (!rises(sorted)) {
      // The view repeats numbers, as after broadcasting.
      return inOrder(schedule, source);
    }
    int[] ranks = new int[source.size];
    for (int i = 0; i < ranks.length; i++) {
      ranks[i] = Arrays.binarySearch(sorted, source.positions[i]);
    }
    Tensor moved = inOrder(schedule, new Tensor(source.slot, source.shape, sorted));
    return new Tensor(moved.slot, source.shape, ranks);
  }

  private static boolean rises(int[] positions) {
    for (int i = 1; i < positions.length; i++) {
      if (positions[i] <= positions[i - 1]) {
        return false;
      }
    }
    return true;
  }

  static Tensor concat(Schedule schedule, int axis, Tensor... parts) {
    if (parts.length == 1) {
      return parts[0];
    }
    int[] across = Shapes.with(parts[0].shape, axis, 1);
    long length = 0;
    for (Tensor part : parts) {
      if (!Arrays.equals(Shapes.with(part.ofRank(across.length).shape, axis, 1), across)) {
        throw Shapes.mismatch(parts[0].shape, part.shape);
      }
      length += part.shape[axis];
    }
    Tensor result = schedule.allocate(Shapes.with(across, axis, Shapes.saturate(length)));
    Tensor[] sources = parts.clone();
    for (int i = 0; i < parts.length; i++) {
      if (parts[i].positions != null && longRuns(parts[i]) == null) {
        sources[i] = inOrder(schedule, parts[i]);
      }
    }
    int[] runs = runs(sources, Shapes.size(across, 0, axis), result.size);
    schedule.add(new Copy(result, sources, runs));
    if (areSparse(schedule, parts)) {
      schedule.markSparse(result);
    }
    return result;
  }

  private static boolean areSparse(Schedule schedule, Tensor[] parts) {
    for (Tensor part : parts) {
      if (!schedule.isSparse(part) && !schedule.isAbsent(part)) {
        return false;
      }
    }
    return true;
  }

  /** Returns a tensor's runs, or null if they are too short to be worth copying as runs. */
  private static int[] longRuns(Tensor source) {
    return runs(new Tensor[] {source}, 1, Math.max(1, source.size / SHORTEST_MEAN_RUN));
  }

  /**
   * Lists the runs that take one block from each part in turn. Returns null if there would be more
   * than {@code most} runs.
   */
  private static int[] runs(Tensor[] parts, int blocks, int most) {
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
          int length = runLength(part, i, end);
          runs[used] = part.slot;
          runs[used + 1] = part.position(i);
          runs[used + 2] = length;
          i += length;
        }
      }
    }
    return Arrays.copyOf(runs, used);
  }

  private static int runLength(Tensor tensor, int start, int end) {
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

  /** Fills a buffer with single numbers from another. */
  private static final class Pick extends Step {
    private final int[] positions;

    Pick(Tensor output, Tensor source) {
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
