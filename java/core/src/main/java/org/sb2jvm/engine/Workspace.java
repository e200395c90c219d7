package org.sb2jvm.engine;

/**
 * The buffers in which one thread at a time runs a {@link Program}. Nothing else refers to a
 * workspace, so dropping it frees them.
 *
 * <p>Arrays come in the order of the planned names and have their tensor's row width. Inputs are
 * only read. A NaN propagates through every operator, comparisons and ArgMax included, apart from
 * Equal of a tensor with itself. Results never depend on earlier calls.
 */
public final class Workspace {
  private final Program program;
  private final Plan single;
  private final Scratch scratch = new Scratch();
  private final PlanMemory singleMemory;

  /** There is a plan for each of the program's group sizes. It is null until a batch needs it. */
  private final Plan[] groups;

  private final PlanMemory[] groupMemories;

  Workspace(Program program) {
    this.program = program;
    this.single = program.single;
    this.singleMemory = single.newMemory(scratch);
    this.groups = new Plan[program.groupSizes.length];
    this.groupMemories = new PlanMemory[groups.length];
  }

  /**
   * Computes one row. A call allocates only if it needs more scratch than all before it.
   *
   * @param inputs an array for each planned input
   * @param outputs an array to fill for each planned output
   */
  public void run(float[][] inputs, float[][] outputs) {
    for (int i = 0; i < inputs.length; i++) {
      single.write(inputs[i], i, 0, singleMemory);
    }
    single.run(singleMemory, program.kernels);
    for (int i = 0; i < outputs.length; i++) {
      single.read(singleMemory, i, 0, outputs[i]);
    }
  }

  /**
   * Computes many rows, in groups of a few fixed sizes.
   *
   * @param inputs the rows of each planned input
   * @param outputs the rows to fill of each planned output
   * @param rows how many rows to compute; any entries after them are ignored
   */
  public void runBatch(float[][][] inputs, float[][][] outputs, int rows) {
    int done = 0;
    for (int size = 0; size < groups.length; size++) {
      // A group costs the same when it is not full, so it runs only if it is five sixths full. The
      // remaining rows go to smaller groups.
      while (6L * (rows - done) >= 5 * program.groupSizes[size]) {
        if (groupMemories[size] == null) {
          groups[size] = program.group(size);
          groupMemories[size] =
              groups[size] == single ? singleMemory : groups[size].newMemory(scratch);
        }
        done += runRows(groups[size], groupMemories[size], inputs, outputs, done, rows);
      }
    }
    while (done < rows) {
      done += runRows(single, singleMemory, inputs, outputs, done, rows);
    }
  }

  private int runRows(
      Plan plan, PlanMemory memory, float[][][] inputs, float[][][] outputs, int first, int end) {
    int count = Math.min(plan.rows, end - first);
    for (int i = 0; i < inputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.write(inputs[i][first + row], i, row, memory);
      }
    }
    plan.run(memory, program.kernels);
    for (int i = 0; i < outputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.read(memory, i, row, outputs[i][first + row]);
      }
    }
    return count;
  }
}
