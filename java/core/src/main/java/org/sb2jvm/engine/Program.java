package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.List;

/** A graph, planned once: its steps, packed weights and buffer sizes. Threads may share it. */
public final class Program {
  /** Batches run in groups of rows, unless a group's buffers would pass this many numbers. */
  private static final long GROUP_NUMBERS = 1 << 20;

  final Plan single;
  private final OnnxFile file;
  private final Kernels kernels;
  private final List<String> inputs;
  private final List<String> outputs;
  private Plan group;

  Program(OnnxFile file, Kernels kernels, List<String> inputs, List<String> outputs) {
    this.file = file;
    this.kernels = kernels;
    this.inputs = new ArrayList<>(inputs);
    this.outputs = new ArrayList<>(outputs);
    this.single = plan(1);
  }

  /**
   * Plans only what the outputs need.
   *
   * <p>A plan may take 2<sup>24</sup> numbers of memory, and one more for each byte of the file,
   * and 2<sup>32</sup> operations. Tensors have at most 16 dimensions.
   *
   * @param file the model
   * @param inputs the inputs that callers will give; the graph's other inputs are zeros
   * @param outputs the outputs to compute, at least one
   * @return the plan
   * @throws UnsupportedModelException if the engine cannot run the graph exactly and within its
   *     limits
   */
  public static Program plan(OnnxFile file, List<String> inputs, List<String> outputs) {
    return new Program(file, Kernels.BEST, inputs, outputs);
  }

  private Plan plan(int rows) {
    return new Planner(file, kernels, rows).plan(inputs, outputs);
  }

  /** Names the kernels that this JVM runs: "vector" on the Vector API, or else "plain". */
  public static String kernels() {
    return Kernels.BEST.name();
  }

  /** Returns new buffers in which one thread at a time can run this plan. */
  public Workspace newWorkspace() {
    return new Workspace(this);
  }

  /** Returns the plan for batches, which the first batch makes, as it packs the weights anew. */
  synchronized Plan group() {
    if (group == null) {
      int rows = kernels.groupRows();
      try {
        group = single.frameSize() > GROUP_NUMBERS / rows ? single : plan(rows);
      } catch (UnsupportedModelException e) {
        // Several rows pass a limit that one row keeps.
        group = single;
      }
    }
    return group;
  }
}
