package org.sb2jvm.engine;

/**
 * The buffers in which one thread at a time runs a {@link Program}.
 *
 * <p>Arrays come in the order of the planned names and have their tensor's row width. Inputs are
 * only read. A NaN propagates through every operator, comparisons and ArgMax included.
 */
public final class Workspace {
  private final Program program;
  private final Plan single;
  private final Frame singleFrame;
  private Plan group;
  private Frame groupFrame;

  Workspace(Program program) {
    this.program = program;
    this.single = program.single;
    this.singleFrame = single.newFrame();
  }

  /**
   * Computes one row. Only the first call allocates.
   *
   * @param inputs an array for each planned input
   * @param outputs an array to fill for each planned output
   */
  public void run(float[][] inputs, float[][] outputs) {
    for (int i = 0; i < inputs.length; i++) {
      single.write(inputs[i], i, 0, singleFrame);
    }
    single.run(singleFrame);
    for (int i = 0; i < outputs.length; i++) {
      single.read(singleFrame, i, 0, outputs[i]);
    }
  }

  /**
   * Computes many rows.
   *
   * @param inputs the rows of each planned input
   * @param outputs the rows to fill of each planned output
   */
  public void runBatch(float[][][] inputs, float[][][] outputs) {
    if (groupFrame == null) {
      group = program.group();
      groupFrame = group == single ? singleFrame : group.newFrame();
    }
    int rows = outputs[0].length;
    int done = 0;
    while (done < rows) {
      // A group costs as much when it is not full, so a few rows are quicker one by one.
      if (3L * (rows - done) >= 2 * group.rows) {
        done += runRows(group, groupFrame, inputs, outputs, done);
      } else {
        done += runRows(single, singleFrame, inputs, outputs, done);
      }
    }
  }

  private static int runRows(
      Plan plan, Frame frame, float[][][] inputs, float[][][] outputs, int first) {
    int count = Math.min(plan.rows, outputs[0].length - first);
    for (int i = 0; i < inputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.write(inputs[i][first + row], i, row, frame);
      }
    }
    plan.run(frame);
    for (int i = 0; i < outputs.length; i++) {
      for (int row = 0; row < count; row++) {
        plan.read(frame, i, row, outputs[i][first + row]);
      }
    }
    return count;
  }
}
