package org.sb2jvm.engine;

/** Chooses each number from one of two tensors. A condition that compared a NaN gives NaN. */
final class Where extends Step {
  private final int size;

  private Where(Tensor output, Tensor... operands) {
    super(output, operands);
    this.size = output.size;
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(3, 3);
    Schedule schedule = planner.schedule;
    Tensor[] operands = {
      planner.any(node.inputs.get(0)), planner.input(node, 1), planner.input(node, 2)
    };
    int[] shape = {};
    for (Tensor operand : operands) {
      shape = Shapes.broadcast(shape, operand.shape);
    }
    for (int i = 0; i < operands.length; i++) {
      operands[i] = Copy.inOrder(schedule, Views.expand(schedule, operands[i], shape));
    }
    Tensor result = schedule.allocate(shape);
    schedule.add(new Where(result, operands));
    return result;
  }

  @Override
  void run(Frame frame) {
    float[] condition = frame.buffers[inputs[0]];
    float[] ifTrue = frame.buffers[inputs[1]];
    float[] ifFalse = frame.buffers[inputs[2]];
    float[] out = frame.buffers[output];
    for (int i = 0; i < size; i++) {
      float chosen = condition[i] == 0 ? ifFalse[i] : ifTrue[i];
      out[i] = Float.isNaN(condition[i]) ? Float.NaN : chosen;
    }
  }
}
