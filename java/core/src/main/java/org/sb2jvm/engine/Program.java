package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Holds an ONNX graph that is planned once for chosen inputs and outputs. Threads may share it, and
 * all programs of one {@link OnnxFile} share their weights.
 */
public final class Program {
  /**
   * A batch is computed in groups of rows, and a group size is ruled out if its buffers would hold
   * more than this many numbers.
   */
  private static final long MAX_BUFFER_FLOATS_PER_ROW_GROUP = 1 << 20;

  final Kernels kernels;
  final ExecutionPlan singleRowPlan;

  /** A batch is divided into groups of these sizes, in rows, largest first. */
  final int[] groupSizes;

  private final OnnxFile file;
  private final List<String> inputs;
  private final List<String> outputs;
  private final ExecutionPlan[] groups;

  Program(OnnxFile file, Kernels kernels, List<String> inputs, List<String> outputs) {
    this.file = file;
    this.kernels = kernels;
    this.inputs = new ArrayList<>(inputs);
    this.outputs = new ArrayList<>(outputs);
    this.singleRowPlan = planForRowCount(1);
    this.groupSizes = groupSizesThatFitMemory(kernels.preferredRowGroupSizes(), singleRowPlan);
    this.groups = new ExecutionPlan[groupSizes.length];
  }

  /**
   * Plans the part of an ONNX graph that the given outputs need.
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
    return new Program(file, KernelChoice.FASTEST_KERNELS, inputs, outputs);
  }

  private ExecutionPlan planForRowCount(int rows) {
    synchronized (file.weights()) {
      return new GraphPlanner(file, kernels, rows).planGraph(inputs, outputs);
    }
  }

  /**
   * Returns the name of the inner loops that this JVM runs once warm: "vector" on the Vector API,
   * or "plain".
   */
  public static String kernels() {
    return KernelChoice.FASTEST_KERNELS.displayName();
  }

  /**
   * Returns how many multiplications and comparisons the graph's matrix products and pooling take
   * for one row.
   */
  public long operationsPerRow() {
    return singleRowPlan.budget.operationCount();
  }

  /**
   * Returns how many of the {@link #operationsPerRow} apply the same weights at many positions, as
   * a convolution or a transformer's layer does. Convolutions with a stride are left out: they are
   * the ones that read a game's frames, of which this engine computes only the changed parts.
   */
  public long sharedWeightOperations() {
    return singleRowPlan.budget.sharedWeightOperations();
  }

  /** Returns a fresh set of buffers in which one thread at a time can run this program. */
  public Workspace newWorkspace() {
    return new Workspace(this);
  }

  private static int[] groupSizesThatFitMemory(int[] sizes, ExecutionPlan single) {
    // A network whose convolutions cache the previous image runs a batch row by row, since such
    // large layers gain nothing from running several rows together.
    int first = single.cachesPreviousImages() ? sizes.length : 0;
    while (first < sizes.length
        && sizes[first] * single.totalBufferLength() > MAX_BUFFER_FLOATS_PER_ROW_GROUP) {
      first++;
    }
    return Arrays.copyOfRange(sizes, first, sizes.length);
  }

  /**
   * Returns the execution plan for the batch size at {@code index} in {@link #groupSizes}. It is
   * made when a batch first needs it.
   */
  synchronized ExecutionPlan planForRowGroup(int index) {
    if (groups[index] == null) {
      try {
        groups[index] = planForRowCount(groupSizes[index]);
      } catch (UnsupportedModelException e) {
        // Either the graph only works for one row, or several rows together pass the engine's
        // limits. The batch then runs row by row.
        groups[index] = singleRowPlan;
      }
    }
    return groups[index];
  }
}
