package org.sb2jvm.engine;

/**
 * Holds the buffers in which one thread at a time runs a {@link Program}. Nothing else refers to a
 * workspace, so dropping it frees them.
 *
 * <p>Arrays come in the order of the planned names and have their tensor's row width. Inputs are
 * only read. A NaN propagates through every operator, comparisons and ArgMax included, apart from
 * Equal of a tensor with itself. Results never depend on earlier calls.
 */
public final class Workspace {
  private final Program program;
  private final ExecutionPlan single;
  private final ScratchArrays scratch = new ScratchArrays();
  private final PlanMemory singleMemory;

  /**
   * This array has an execution plan for each group size into which batches are divided. An entry
   * is null until a batch needs it.
   */
  private final ExecutionPlan[] groups;

  private final PlanMemory[] groupMemories;

  Workspace(Program program) {
    this.program = program;
    this.single = program.singleRowPlan;
    this.singleMemory = single.newPlanMemory(scratch);
    this.groups = new ExecutionPlan[program.groupSizes.length];
    this.groupMemories = new PlanMemory[groups.length];
  }

  /**
   * Runs the graph on one row of inputs. A call allocates only if it needs more scratch memory than
   * all earlier calls.
   *
   * @param inputs an array for each planned input
   * @param outputs an array to fill for each planned output
   */
  public void run(float[][] inputs, float[][] outputs) {
    for (int i = 0; i < inputs.length; i++) {
      single.writeInputRow(inputs[i], i, 0, singleMemory);
    }
    single.run(singleMemory, program.kernels);
    for (int i = 0; i < outputs.length; i++) {
      single.readOutputRow(singleMemory, i, 0, outputs[i]);
    }
  }

  /**
   * Runs the graph on a batch of rows, which it divides into groups of a few fixed sizes.
   *
   * @param inputs the rows of each planned input
   * @param outputs the rows to fill of each planned output
   * @param rows how many rows to compute; any entries after them are ignored
   */
  public void runBatch(float[][][] inputs, float[][][] outputs, int rows) {
    int done = 0;
    for (int size = 0; size < groups.length; size++) {
      // A fixed-size group of rows costs the same when it is not full, so it runs only if the batch
      // fills five sixths of it. The remaining rows go to smaller groups.
      while (6L * (rows - done) >= 5 * program.groupSizes[size]) {
        if (groupMemories[size] == null) {
          groups[size] = program.planForRowGroup(size);
          groupMemories[size] =
              groups[size] == single ? singleMemory : groups[size].newPlanMemory(scratch);
        }
        done += runGroupOfRows(groups[size], groupMemories[size], inputs, outputs, done, rows);
      }
    }
    while (done < rows) {
      done += runGroupOfRows(single, singleMemory, inputs, outputs, done, rows);
    }
  }

  private int runGroupOfRows(
      ExecutionPlan plan,
      PlanMemory memory,
      float[][][] inputs,
      float[][][] outputs,
      int first,
      int end) {
    int count = Math.min(plan.rows, end - first);
    for (int i = 0; i < inputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.writeInputRow(inputs[i][first + row], i, row, memory);
      }
    }
    plan.run(memory, program.kernels);
    for (int i = 0; i < outputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.readOutputRow(memory, i, row, outputs[i][first + row]);
      }
    }
    return count;
  }
}
