package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Walks an ONNX graph for a fixed batch size, and has each operator add its steps to the execution
 * plan.
 */
final class GraphPlanner {
  private static final int SUPPORTED_OPSET = 16;

  final PlanBuilder builder;
  final int rows;
  private final OnnxFile file;
  private final Map<String, Tensor> tensors = new HashMap<>();
  private final Set<String> defined = new HashSet<>();

  /**
   * This set names the tensors that hold booleans or indices. They are stored as floats, which is
   * exact only as long as no arithmetic is done on them.
   */
  private final Set<String> notFloat = new HashSet<>();

  private final Map<String, OnnxNode> lastReaders = new HashMap<>();

  GraphPlanner(OnnxFile file, Kernels kernels, int rows) {
    this.rows = rows;
    this.file = file;
    this.builder = new PlanBuilder(kernels, file.weights(), new Budget(file.lengthInBytes()));
  }

  ExecutionPlan planGraph(List<String> inputNames, List<String> outputNames) {
    if (file.opset() != SUPPORTED_OPSET) {
      throw new UnsupportedModelException(
          "the opset is " + file.opset() + ", expected " + SUPPORTED_OPSET);
    }
    if (outputNames.isEmpty()) {
      throw new UnsupportedModelException("the graph has no output");
    }
    Tensor[] inputs = new Tensor[inputNames.size()];
    for (int i = 0; i < inputs.length; i++) {
      inputs[i] =
          builder.allocateTensor(rows, declaredRowWidth(file.inputWidths(), inputNames.get(i)));
      defineTensor(inputNames.get(i), inputs[i]);
    }
    for (OnnxNode node : nodesNeededFor(outputNames)) {
      try {
        if (node.outputs.size() != 1) {
          throw new UnsupportedModelException("it has " + node.outputs.size() + " outputs");
        }
        defineTensor(node.outputs.get(0), planNode(node));
        chargeBudgetAndReleaseInputs(node);
      } catch (UnsupportedModelException e) {
        throw new UnsupportedModelException("operator " + node.operator + ": " + e.getMessage());
      }
    }
    Tensor[] outputs = new Tensor[outputNames.size()];
    for (int i = 0; i < outputs.length; i++) {
      String name = outputNames.get(i);
      outputs[i] =
          CopyStep.toRowMajor(
              builder,
              floatTensorNamed(name).reshape(rows, declaredRowWidth(file.outputWidths(), name)));
    }
    return builder.buildPlan(inputs, outputs);
  }

  private List<OnnxNode> nodesNeededFor(List<String> outputNames) {
    Set<String> needed = new HashSet<>(outputNames);
    List<OnnxNode> nodes = new ArrayList<>();
    for (int i = file.nodes().size() - 1; i >= 0; i--) {
      OnnxNode node = file.nodes().get(i);
      if (!Collections.disjoint(needed, node.outputs)) {
        for (String input : node.inputs) {
          if (needed.add(input)) {
            lastReaders.put(input, node);
          }
        }
        nodes.add(node);
      }
    }
    Collections.reverse(nodes);
    return nodes;
  }

  /**
   * Counts the numbers that a node reads and writes towards the graph's memory limit, and releases
   * the inputs that no later node reads.
   */
  private void chargeBudgetAndReleaseInputs(OnnxNode node) {
    long numbers = tensors.get(node.outputs.get(0)).size;
    // Slice and Gather read only the numbers that they select, so their source tensor does not
    // count towards the memory limit.
    boolean selects = node.operator.equals("Slice") || node.operator.equals("Gather");
    for (String name : node.inputs.subList(selects ? 1 : 0, node.inputs.size())) {
      if (tensors.containsKey(name)) {
        numbers += tensors.get(name).size;
      } else if (file.initializer(name) != null) {
        numbers += file.initializer(name).elementCount();
      }
    }
    builder.budget.chargeNumbersReadOrWritten(numbers);
    for (String name : node.inputs) {
      if (lastReaders.get(name) == node && tensors.containsKey(name)) {
        builder.freeDecodedConstant(tensors.remove(name));
      }
    }
  }

  private Tensor planNode(OnnxNode node) {
    switch (node.operator) {
      case "Identity":
        node.requireInputCountAndKnownAttributes(1, 1);
        return inputOfAnyType(node, 0);
      case "Cast":
        node.requireInputCountAndKnownAttributes(1, 1, "to");
        node.requireDefaultAttribute("to", Initializer.TYPE_FLOAT);
        return tensorNamed(node.inputs.get(0));
      case "Reshape":
        return LayoutOperators.reshape(this, node);
      case "Transpose":
        return LayoutOperators.transpose(this, node);
      case "Slice":
        return LayoutOperators.slice(this, node);
      case "Gather":
        return LayoutOperators.gather(this, node);
      case "Concat":
        return LayoutOperators.concat(this, node);
      case "Gemm":
        return DenseLayerPlanner.planGemm(this, node);
      case "MatMul":
        return MatMul.planMatMul(this, node);
      case "Conv":
        return Convolution.planConv(this, node);
      case "MaxPool":
      case "AveragePool":
        return PoolingStep.planPooling(this, node);
      case "ReduceSum":
      case "ReduceMean":
      case "ReduceMax":
        return Reduction.planReduce(this, node);
      case "ArgMax":
        notFloat.addAll(node.outputs);
        return Reduction.planArgMax(this, node);
      case "Softmax":
        return Reduction.planSoftmax(this, node);
      case "Where":
        return WhereStep.planWhere(this, node);
      case "Greater":
      case "Equal":
        notFloat.addAll(node.outputs);
        return BinaryOperatorStep.planOperator(this, node);
      case "Add":
      case "Sub":
      case "Mul":
      case "Div":
      case "Min":
      case "Max":
      case "Pow":
        return BinaryOperatorStep.planOperator(this, node);
      default:
        return UnaryOperatorStep.planOperator(this, node);
    }
  }

  /** Returns a node's input, which must be float32. */
  Tensor floatInput(OnnxNode node, int index) {
    return floatTensorNamed(node.inputs.get(index));
  }

  /**
   * Returns a node's input of any element type, and notes that the node's output has the same type.
   */
  Tensor inputOfAnyType(OnnxNode node, int index) {
    Tensor tensor = tensorNamed(node.inputs.get(index));
    if (notFloat.contains(node.inputs.get(index))) {
      notFloat.addAll(node.outputs);
    }
    return tensor;
  }

  /**
   * Returns the constant input that gives a node its shape, axes or indices, and throws if that
   * input is not constant.
   */
  Initializer constantIntegerInput(OnnxNode node, int index) {
    Initializer initializer = file.initializer(node.inputs.get(index));
    if (initializer == null) {
      throw new UnsupportedModelException("its input " + index + " is not an initializer");
    }
    return initializer;
  }

  /** Returns the tensor with the given name in the graph, whatever its element type. */
  Tensor tensorNamed(String name) {
    Tensor tensor = tensors.get(name);
    if (tensor != null) {
      return tensor;
    }
    Initializer initializer = file.initializer(name);
    if (initializer == null || hasAllZeroDefault(name, initializer)) {
      tensor = builder.knownZeros(rows, declaredRowWidth(file.inputWidths(), name));
    } else {
      tensor = builder.constantTensor(initializer);
      if (!initializer.isFloat()) {
        notFloat.add(name);
      }
    }
    tensors.put(name, tensor);
    return tensor;
  }

  /**
   * Returns whether a graph input's default value, which is its initializer, is all zeros. Such a
   * default is the same as leaving the input out.
   */
  private boolean hasAllZeroDefault(String name, Initializer initializer) {
    int[] oneRow = {1, file.inputWidths().getOrDefault(name, -1)};
    return Arrays.equals(initializer.shape, oneRow) && initializer.isAllZeros();
  }

  private Tensor floatTensorNamed(String name) {
    Tensor tensor = tensorNamed(name);
    if (notFloat.contains(name)) {
      throw new UnsupportedModelException(name + " holds booleans or indices, expected float32");
    }
    return tensor;
  }

  private void defineTensor(String name, Tensor tensor) {
    boolean isConstant = file.initializer(name) != null && !file.inputWidths().containsKey(name);
    if (!defined.add(name) || tensors.put(name, tensor) != null || isConstant) {
      throw new UnsupportedModelException(name + " is defined twice");
    }
  }

  private static int declaredRowWidth(Map<String, Integer> widths, String name) {
    int width = widths.getOrDefault(name, -1);
    if (width < 0) {
      throw new UnsupportedModelException("the graph has no float32 [batch, size] named " + name);
    }
    return width;
  }
}
