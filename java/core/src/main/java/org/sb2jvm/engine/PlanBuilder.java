package org.sb2jvm.engine;

import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;

/** Collects the tensors and steps of an execution plan, and folds constants. */
final class PlanBuilder {
  /**
   * One thread may keep at most this many numbers between calls, so that convolutions can reuse
   * their last results.
   */
  private static final int MAX_FLOATS_CACHED_BETWEEN_CALLS = 1 << 20;

  final Kernels kernels;
  final SharedWeights weights;
  final Budget budget;

  private final List<PlanStep> steps = new ArrayList<>();
  private final BitSet sparse = new BitSet();
  private final BitSet knownZeros = new BitSet();

  /**
   * The following arrays are indexed by {@link Tensor#slot}. A constant of the ONNX file is decoded
   * into {@link #constants} only when a step needs it.
   */
  private Initializer[] initializers = new Initializer[16];

  private float[][] constants = new float[16][];
  private int[] lengths = new int[16];
  private int slots;
  private long cachedNumbers;

  PlanBuilder(Kernels kernels, SharedWeights weights, Budget budget) {
    this.kernels = kernels;
    this.weights = weights;
    this.budget = budget;
  }

  /** Returns a tensor of the given shape with a buffer index of its own, for a step to fill. */
  Tensor allocateTensor(int... shape) {
    Tensor tensor = new Tensor(slots, shape, null);
    budget.requireRoomForNumbers(tensor.size);
    if (slots == lengths.length) {
      lengths = Arrays.copyOf(lengths, 2 * slots);
      constants = Arrays.copyOf(constants, 2 * slots);
      initializers = Arrays.copyOf(initializers, 2 * slots);
    }
    lengths[slots++] = Kernels.paddedLength(tensor.size);
    return tensor;
  }

  Tensor constantTensor(Initializer initializer) {
    initializer.requireFloatOrBool();
    Tensor tensor = allocateTensor(initializer.shape);
    initializers[tensor.slot] = initializer;
    return tensor;
  }

  /**
   * Returns a constant tensor of zeros that stands for an omitted input or bias, or for padding.
   * The planner skips elementwise additions and multiplications with such a tensor.
   */
  Tensor knownZeros(int... shape) {
    Tensor tensor = allocateTensor(shape);
    constants[tensor.slot] = new float[lengths[tensor.slot]];
    knownZeros.set(tensor.slot);
    return tensor;
  }

  boolean isKnownZeros(Tensor tensor) {
    return knownZeros.get(tensor.slot);
  }

  /**
   * Marks a tensor as sparse: many of its numbers will be zero, and none will be negative, as after
   * a relu.
   */
  void markSparse(Tensor tensor) {
    sparse.set(tensor.slot);
  }

  boolean isSparse(Tensor tensor) {
    return sparse.get(tensor.slot);
  }

  boolean isConstant(Tensor tensor) {
    return constants[tensor.slot] != null || initializers[tensor.slot] != null;
  }

  void requireConstant(Tensor tensor) {
    if (!isConstant(tensor)) {
      throw new UnsupportedModelException("its weights or bounds are not constant");
    }
  }

  /**
   * Returns the array that holds a constant tensor's numbers, and throws if the tensor is not
   * constant.
   */
  float[] constantBuffer(Tensor tensor) {
    requireConstant(tensor);
    return decodedConstant(tensor.slot);
  }

  /**
   * Returns the listed rows of the named weights as a matrix. The matrix is built once, and shared
   * by all plans of the file.
   */
  WeightMatrix sharedWeightMatrix(String name, Tensor tensor, int[] inputs) {
    boolean inPanels = kernels.needsWeightsInPanels();
    List<?> key = Arrays.asList(name, inPanels, IntBuffer.wrap(inputs));
    WeightMatrix matrix = weights.matrices.get(key);
    if (matrix == null) {
      matrix = new WeightMatrix(tensor, constantBuffer(tensor), inputs, inPanels);
      weights.matrices.put(key, matrix);
    }
    return matrix;
  }

  /** Returns a constant's numbers in row-major order, followed by padding. */
  float[] constantInRowMajor(Tensor tensor) {
    return constantBuffer(CopyStep.toRowMajor(this, tensor));
  }

  /**
   * Returns the numbers of the constant with the given buffer index, which it decodes on first use.
   * Returns null if that tensor is not constant.
   */
  private float[] decodedConstant(int slot) {
    if (constants[slot] == null && initializers[slot] != null) {
      constants[slot] = initializers[slot].decodeFloats();
    }
    return constants[slot];
  }

  /**
   * Frees a constant's numbers if they can be decoded from the file again, which lowers the peak
   * memory of loading a large model.
   */
  void freeDecodedConstant(Tensor tensor) {
    if (initializers[tensor.slot] != null) {
      constants[tensor.slot] = null;
    }
  }

  /**
   * Reserves room to cache {@code numbers} more numbers between calls, and returns false if the
   * limit leaves no such room.
   */
  boolean tryReserveCacheMemory(long numbers) {
    boolean fits = cachedNumbers + numbers <= MAX_FLOATS_CACHED_BETWEEN_CALLS;
    cachedNumbers += fits ? numbers : 0;
    return fits;
  }

  boolean cachesImages() {
    return cachedNumbers > 0;
  }

  /** Appends a step to the plan, or runs the step at once if all its inputs are constant. */
  void addOrConstantFoldStep(PlanStep step) {
    for (int input : step.inputs) {
      if (decodedConstant(input) == null) {
        steps.add(step);
        return;
      }
    }
    constants[step.output] = new float[lengths[step.output]];
    PlanMemory memory = new PlanMemory(constants, null, new ScratchArrays());
    memory.kernels = kernels;
    step.run(memory);
  }

  /**
   * Returns a copy of the plan's latest step that also applies a relu. Returns null unless that
   * step computes {@code x} and can fuse a relu.
   */
  PlanStep copyOfLastStepWithRelu(Tensor x, Tensor result) {
    PlanStep last = steps.isEmpty() ? null : steps.get(steps.size() - 1);
    return last != null && last.output == x.slot ? last.withFusedRelu(result) : null;
  }

  /**
   * Returns the finished execution plan, with only the steps and constants that the outputs need.
   */
  ExecutionPlan buildPlan(Tensor[] inputs, Tensor[] outputs) {
    BitSet needed = new BitSet();
    for (Tensor output : outputs) {
      needed.set(output.slot);
    }
    List<PlanStep> kept = new ArrayList<>();
    for (int i = steps.size() - 1; i >= 0; i--) {
      PlanStep step = steps.get(i);
      if (needed.get(step.output)) {
        kept.add(step);
        for (int input : step.inputs) {
          needed.set(input);
        }
      }
    }
    Collections.reverse(kept);
    float[][] shared = new float[slots][];
    for (int slot = needed.nextSetBit(0); slot >= 0; slot = needed.nextSetBit(slot + 1)) {
      if (decodedConstant(slot) != null) {
        shared[slot] = weights.internArray(constants[slot]);
      }
    }
    PlanStep[] ordered = kept.toArray(new PlanStep[0]);
    BufferAssignment buffers =
        new BufferAssignment(ordered, Arrays.copyOf(lengths, slots), inputs, outputs);
    return new ExecutionPlan(ordered, shared, buffers, inputs, outputs, budget);
  }
}
