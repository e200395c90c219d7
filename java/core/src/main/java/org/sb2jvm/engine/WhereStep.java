package org.sb2jvm.engine;

/**
 * Runs ONNX's Where, which chooses each number from one of two tensors. A condition that came from
 * comparing a NaN gives NaN.
 */
final class WhereStep extends PlanStep {
  private final int size;

  private WhereStep(Tensor output, Tensor... operands) {
    super(output, operands);
    this.size = output.size;
  }

  static Tensor planWhere(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(3, 3);
    PlanBuilder builder = planner.builder;
    Tensor[] operands = {
      planner.tensorNamed(node.inputs.get(0)),
      planner.floatInput(node, 1),
      planner.floatInput(node, 2)
    };
    int[] shape = {};
    for (Tensor operand : operands) {
      shape = Shapes.broadcast(shape, operand.shape);
    }
    for (int i = 0; i < operands.length; i++) {
      operands[i] =
          CopyStep.toRowMajor(builder, TensorViews.broadcastTo(builder, operands[i], shape));
    }
    Tensor result = builder.allocateTensor(shape);
    builder.addOrConstantFoldStep(new WhereStep(result, operands));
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
