package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Walks a graph for a fixed count of rows, and has each operator add its steps to a schedule. */
final class Planner {
  private static final int OPSET = 16;

  final Schedule schedule;
  final int rows;
  private final OnnxFile file;
  private final Map<String, Tensor> tensors = new HashMap<>();
  private final Set<String> defined = new HashSet<>();

  /**
   * These tensors hold booleans or indices. They are stored as floats, which is exact only while no
   * arithmetic sees them.
   */
  private final Set<String> notFloat = new HashSet<>();

  private final Map<String, Node> lastReaders = new HashMap<>();

  Planner(OnnxFile file, Kernels kernels, int rows) {
    this.rows = rows;
    this.file = file;
    this.schedule = new Schedule(kernels, file.weights(), new Budget(file.length()));
  }

  Plan plan(List<String> inputNames, List<String> outputNames) {
    if (file.opset() != OPSET) {
      throw new UnsupportedModelException("the opset is " + file.opset() + ", expected " + OPSET);
    }
    if (outputNames.isEmpty()) {
      throw new UnsupportedModelException("the graph has no output");
    }
    Tensor[] inputs = new Tensor[inputNames.size()];
    for (int i = 0; i < inputs.length; i++) {
      inputs[i] = schedule.allocate(rows, width(file.inputs(), inputNames.get(i)));
      define(inputNames.get(i), inputs[i]);
    }
    for (Node node : nodesFor(outputNames)) {
      try {
        if (node.outputs.size() != 1) {
          throw new UnsupportedModelException("it has " + node.outputs.size() + " outputs");
        }
        define(node.outputs.get(0), lower(node));
        account(node);
      } catch (UnsupportedModelException e) {
        throw new UnsupportedModelException("operator " + node.operator + ": " + e.getMessage());
      }
    }
    Tensor[] outputs = new Tensor[outputNames.size()];
    for (int i = 0; i < outputs.length; i++) {
      String name = outputNames.get(i);
      outputs[i] = Copy.inOrder(schedule, floats(name).reshape(rows, width(file.outputs(), name)));
    }
    return schedule.finish(inputs, outputs);
  }

  private List<Node> nodesFor(List<String> outputNames) {
    Set<String> needed = new HashSet<>(outputNames);
    List<Node> nodes = new ArrayList<>();
    for (int i = file.nodes().size() - 1; i >= 0; i--) {
      Node node = file.nodes().get(i);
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
   * Adds the numbers that a node reads and writes to the budget, and forgets the inputs that no
   * later node reads.
   */
  private void account(Node node) {
    long numbers = tensors.get(node.outputs.get(0)).size;
    // Slice and Gather read only the numbers that they select, so their source does not count.
    boolean selects = node.operator.equals("Slice") || node.operator.equals("Gather");
    for (String name : node.inputs.subList(selects ? 1 : 0, node.inputs.size())) {
      if (tensors.containsKey(name)) {
        numbers += tensors.get(name).size;
      } else if (file.initializer(name) != null) {
        numbers += file.initializer(name).count();
      }
    }
    schedule.budget.count(numbers);
    for (String name : node.inputs) {
      if (lastReaders.get(name) == node && tensors.containsKey(name)) {
        schedule.release(tensors.remove(name));
      }
    }
  }

  private Tensor lower(Node node) {
    switch (node.operator) {
      case "Identity":
        node.expect(1, 1);
        return moved(node, 0);
      case "Cast":
        node.expect(1, 1, "to");
        node.expectDefault("to", Initializer.FLOAT);
        return any(node.inputs.get(0));
      case "Reshape":
        return Layout.reshape(this, node);
      case "Transpose":
        return Layout.transpose(this, node);
      case "Slice":
        return Layout.slice(this, node);
      case "Gather":
        return Layout.gather(this, node);
      case "Concat":
        return Layout.concat(this, node);
      case "Gemm":
        return Dense.gemm(this, node);
      case "MatMul":
        return MatMul.plan(this, node);
      case "Conv":
        return Convolution.plan(this, node);
      case "MaxPool":
      case "AveragePool":
        return Pool.plan(this, node);
      case "ReduceSum":
      case "ReduceMean":
      case "ReduceMax":
        return Reduction.reduce(this, node);
      case "ArgMax":
        notFloat.addAll(node.outputs);
        return Reduction.argMax(this, node);
      case "Softmax":
        return Reduction.softmax(this, node);
      case "Where":
        return Where.plan(this, node);
      case "Greater":
      case "Equal":
        notFloat.addAll(node.outputs);
        return Binary.plan(this, node);
      case "Add":
      case "Sub":
      case "Mul":
      case "Div":
      case "Min":
      case "Max":
      case "Pow":
        return Binary.plan(this, node);
      default:
        return Unary.plan(this, node);
    }
  }

  /** Returns a node's input, which must be float32. */
  Tensor input(Node node, int index) {
    return floats(node.inputs.get(index));
  }

  /** Returns an input of any type, for a node whose output has the same type. */
  Tensor moved(Node node, int index) {
    Tensor tensor = any(node.inputs.get(index));
    if (notFloat.contains(node.inputs.get(index))) {
      notFloat.addAll(node.outputs);
    }
    return tensor;
  }

  /** Returns the initializer that gives a node its shape, axes or indices. */
  Initializer integers(Node node, int index) {
    Initializer initializer = file.initializer(node.inputs.get(index));
    if (initializer == null) {
      throw new UnsupportedModelException("its input " + index + " is not an initializer");
    }
    return initializer;
  }

  /** Returns the value of that name, whatever its type. */
  Tensor any(String name) {
    Tensor tensor = tensors.get(name);
    if (tensor != null) {
      return tensor;
    }
    Initializer initializer = file.initializer(name);
    if (initializer == null || isZerosByDefault(name, initializer)) {
      tensor = schedule.absent(rows, width(file.inputs(), name));
    } else {
      tensor = schedule.constant(initializer);
      if (!initializer.isFloat()) {
        notFloat.add(name);
      }
    }
    tensors.put(name, tensor);
    return tensor;
  }

  /**
   * Tells whether an input's default value, which is its initializer, is all zeros. That is the
   * same as leaving the input out.
   */
  private boolean isZerosByDefault(String name, Initializer initializer) {
    int[] oneRow = {1, file.inputs().getOrDefault(name, -1)};
    return Arrays.equals(initializer.shape, oneRow) && initializer.isZeros();
  }

  private Tensor floats(String name) {
    Tensor tensor = any(name);
    if (notFloat.contains(name)) {
      throw new UnsupportedModelException(name + " holds booleans or indices, expected float32");
    }
    return tensor;
  }

  private void define(String name, Tensor tensor) {
    boolean isConstant = file.initializer(name) != null && !file.inputs().containsKey(name);
    if (!defined.add(name) || tensors.put(name, tensor) != null || isConstant) {
      throw new UnsupportedModelException(name + " is defined twice");
    }
  }

  private static int width(Map<String, Integer> widths, String name) {
    int width = widths.getOrDefault(name, -1);
    if (width < 0) {
      throw new UnsupportedModelException("the graph has no float32 [batch, size] named " + name);
    }
    return width;
  }
}
