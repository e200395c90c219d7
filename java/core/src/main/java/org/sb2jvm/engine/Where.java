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
  void run(PlanMemory memory) {
    float[] condition = memory.buffers[inputs[0]];
    float[] ifTrue = memory.buffers[inputs[1]];
    float[] ifFalse = memory.buffers[inputs[2]];
    float[] out = memory.buffers[output];
    for (int i = 0; i < size; i++) {
      float chosen = condition[i] == 0 ? ifFalse[i] : ifTrue[i];
      out[i] = Float.isNaN(condition[i]) ? Float.NaN : chosen;
    }
  }
}
