package org.sb2jvm.engine;

/**
 * The buffers in which one thread at a time runs a {@link Program}.
 *
 * <p>Arrays come in the order of the planned names and have their tensor's row width. Inputs are
 * only read, and before any output is written, so one array may serve as both. A NaN propagates
 * through every operator, comparisons and ArgMax included.
 */
public final class Workspace {
  /** Rows are taken in groups whose buffers stay in the cache beside the weights. */
  private static final int GROUP_NUMBERS = 1 << 16;

  private static final int MAX_GROUP_ROWS = 32;

  private final Program program;
  private final Frame frame;
  private Frame[] group;

  Workspace(Program program) {
    this.program = program;
    this.frame = program.newFrame();
  }

  /**
   * Computes one row. Only the first call allocates.
   *
   * @param inputs an array for each planned input
   * @param outputs an array to fill for each planned output
   */
  public void run(float[][] inputs, float[][] outputs) {
    for (int i = 0; i < program.inputs.length; i++) {
      write(inputs[i], program.inputs[i], frame);
    }
    for (Step step : program.steps) {
      step.run(frame);
    }
    for (int i = 0; i < program.outputs.length; i++) {
      read(frame, program.outputs[i], outputs[i]);
    }
  }

  /**
   * Computes many rows.
   *
   * @param inputs the rows of each planned input
   * @param outputs the rows to fill of each planned output
   */
  public void runBatch(float[][][] inputs, float[][][] outputs) {
    Frame[] frames = group();
    int rows = outputs[0].length;
    for (int first = 0; first < rows; first += frames.length) {
      int count = Math.min(frames.length, rows - first);
      for (int i = 0; i < program.inputs.length; i++) {
        for (int row = 0; row < count; row++) {
          write(inputs[i][first + row], program.inputs[i], frames[row]);
        }
      }
      for (Step step : program.steps) {
        step.run(frames, count);
      }
      for (int i = 0; i < program.outputs.length; i++) {
        for (int row = 0; row < count; row++) {
          read(frames[row], program.outputs[i], outputs[i][first + row]);
        }
      }
    }
  }

  private Frame[] group() {
    if (group == null) {
      int fitting = GROUP_NUMBERS / (program.frameSize() + 1);
      Frame[] frames = new Frame[Math.max(1, Math.min(MAX_GROUP_ROWS, fitting))];
      for (int row = 0; row < frames.length; row++) {
        frames[row] = row == 0 ? frame : program.newFrame();
      }
      group = frames;
    }
    return group;
  }

  private static void write(float[] values, Tensor tensor, Frame frame) {
    System.arraycopy(values, 0, frame.buffers[tensor.slot], 0, tensor.size);
  }

  private static void read(Frame frame, Tensor tensor, float[] values) {
    System.arraycopy(frame.buffers[tensor.slot], 0, values, 0, tensor.size);
  }
}
