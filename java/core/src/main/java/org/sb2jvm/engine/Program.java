package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A graph, planned once for some of its inputs and outputs. Threads may share it, and all programs
 * of one {@link OnnxFile} share their weights.
 */
public final class Program {
  /** A batch does not run in groups whose buffers would pass this many numbers. */
  private static final long GROUP_NUMBERS = 1 << 20;

  final Kernels kernels;
  final Plan single;

  /** A batch is divided into groups of these sizes, in rows, largest first. */
  final int[] groupSizes;

  private final OnnxFile file;
  private final List<String> inputs;
  private final List<String> outputs;
  private final Plan[] groups;

  Program(OnnxFile file, Kernels kernels, List<String> inputs, List<String> outputs) {
    this.file = file;
    this.kernels = kernels;
    this.inputs = new ArrayList<>(inputs);
    this.outputs = new ArrayList<>(outputs);
    this.single = plan(1);
    this.groupSizes = sizesThatFit(kernels.groupSizes(), single);
    this.groups = new Plan[groupSizes.length];
  }

  /**
   * Plans only what the outputs need.
   *
   * <p>The limits are for one row. Over all operators, the sizes of the inputs and the outputs may
   * add up to 2<sup>26</sup>, and one more for each byte of the file; the input of a convolution
   * counts with its padding, and those of a MatMul after broadcasting; the tensor that a Slice or
   * Gather selects from does not count. Products and pools may take 2<sup>34</sup> operations. A
   * tensor has at most 16 dimensions and is not empty.
   *
   * @param file the model
   * @param inputs the inputs that callers will give; the graph's other inputs are zeros
   * @param outputs the outputs to compute, at least one
   * @return the plan
   * @throws UnsupportedModelException if the engine cannot run the graph exactly and within its
   *     limits
   */
  public static Program plan(OnnxFile file, List<String> inputs, List<String> outputs) {
    return new Program(file, KernelChoice.BEST, inputs, outputs);
  }

  private Plan plan(int rows) {
    synchronized (file.weights()) {
      return new Planner(file, kernels, rows).plan(inputs, outputs);
    }
  }

  /** Names the kernels that this JVM runs once warm: "vector" on the Vector API, or "plain". */
  public static String kernels() {
    return KernelChoice.BEST.name();
  }

  /** Returns the multiplications and comparisons that products and pools take for one row. */
  public long work() {
    return single.budget.work();
  }

  /**
   * Returns the part of the {@link #work} that applies the same weights at many positions, as a
   * convolution or a transformer's layer does. Convolutions with a stride are left out: they are
   * the ones that read a game's frames, of which this engine computes only the changed parts.
   */
  public long sharedWeightWork() {
    return single.budget.sharedWeightWork();
  }

  /** Returns new buffers in which one thread at a time can run this plan. */
  public Workspace newWorkspace() {
    return new Workspace(this);
  }

  private static int[] sizesThatFit(int[] sizes, Plan single) {
    // A convolution that is large enough to reuse its last image gains nothing from running several
    // rows together.
    int first = single.reusesImages() ? sizes.length : 0;
    while (first < sizes.length && sizes[first] * single.memorySize() > GROUP_NUMBERS) {
      first++;
    }
    return Arrays.copyOfRange(sizes, first, sizes.length);
  }

  /** Returns the plan for one of the {@link #groupSizes}, which the first such batch makes. */
  synchronized Plan group(int index) {
    if (groups[index] == null) {
      try {
        groups[index] = plan(groupSizes[index]);
      } catch (UnsupportedModelException e) {
        // The graph only works for one row, or a group passes a limit that one row keeps. The batch
        // then runs row by row.
        groups[index] = single;
      }
    }
    return groups[index];
  }
}
