package org.sb2jvm.engine;

import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;

/** Collects the tensors and steps of a plan, and folds constants. */
final class Schedule {
  /**
   * One thread may keep at most this many numbers between calls, so that convolutions can reuse
   * their last results.
   */
  private static final int MAX_REMEMBERED = 1 << 20;

  final Kernels kernels;
  final Weights weights;
  final Budget budget;

  private final List<Step> steps = new ArrayList<>();
  private final BitSet sparse = new BitSet();
  private final BitSet absent = new BitSet();

  /**
   * These arrays are indexed by slot. An initializer is decoded into {@link #constants} only when a
   * step needs it.
   */
  private Initializer[] initializers = new Initializer[16];

  private float[][] constants = new float[16][];
  private int[] lengths = new int[16];
  private int slots;
  private long remembered;

  Schedule(Kernels kernels, Weights weights, Budget budget) {
    this.kernels = kernels;
    this.weights = weights;
    this.budget = budget;
  }

  /** Returns a tensor in a slot of its own, for a step to fill. */
  Tensor allocate(int... shape) {
    Tensor tensor = new Tensor(slots, shape, null);
    budget.expect(tensor.size);
    if (slots == lengths.length) {
      lengths = Arrays.copyOf(lengths, 2 * slots);
      constants = Arrays.copyOf(constants, 2 * slots);
      initializers = Arrays.copyOf(initializers, 2 * slots);
    }
    lengths[slots++] = Kernels.padded(tensor.size);
    return tensor;
  }

  Tensor constant(Initializer initializer) {
    initializer.requireValues();
    Tensor tensor = allocate(initializer.shape);
    initializers[tensor.slot] = initializer;
    return tensor;
  }

  /**
   * Returns constant zeros that stand for an input, bias or padding that is left out. The planner
   * drops sums and products with them.
   */
  Tensor absent(int... shape) {
    Tensor tensor = allocate(shape);
    constants[tensor.slot] = new float[lengths[tensor.slot]];
    absent.set(tensor.slot);
    return tensor;
  }

  boolean isAbsent(Tensor tensor) {
    return absent.get(tensor.slot);
  }

  /** Notes that many of the tensor's numbers will be zero, and that none will be negative. */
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

  /** Returns the buffer that a constant is a view of. */
  float[] buffer(Tensor tensor) {
    requireConstant(tensor);
    return decoded(tensor.slot);
  }

  /** Returns the listed rows of the weights of that name, as the matrix that all plans share. */
  Matrix matrix(String name, Tensor tensor, int[] inputs) {
    boolean inPanels = kernels.readsPanels();
    List<?> key = Arrays.asList(name, inPanels, IntBuffer.wrap(inputs));
    Matrix matrix = weights.matrices.get(key);
    if (matrix == null) {
      matrix = new Matrix(tensor, buffer(tensor), inputs, inPanels);
      weights.matrices.put(key, matrix);
    }
    return matrix;
  }

  /** Returns a constant's numbers in row-major order, followed by padding. */
  float[] values(Tensor tensor) {
    return buffer(Copy.inOrder(this, tensor));
  }

  /**
   * Returns a constant's numbers, which it decodes on first use, or null if the slot is not
   * constant.
   */
  private float[] decoded(int slot) {
    if (constants[slot] == null && initializers[slot] != null) {
      constants[slot] = initializers[slot].values();
    }
    return constants[slot];
  }

  /** Frees a tensor's numbers if they can be decoded again, which keeps a large load small. */
  void release(Tensor tensor) {
    if (initializers[tensor.slot] != null) {
      constants[tensor.slot] = null;
    }
  }

  /**
   * Reserves room to keep that many more numbers between calls, and returns false if there is none.
   */
  boolean mayRemember(long numbers) {
    boolean fits = remembered + numbers <= MAX_REMEMBERED;
    remembered += fits ? numbers : 0;
    return fits;
  }

  boolean remembersImages() {
    return remembered > 0;
  }

  /** Appends a step, or runs it now if all its inputs are constant. */
  void add(Step step) {
    for (int input : step.inputs) {
      if (decoded(input) == null) {
        steps.add(step);
        return;
      }
    }
    constants[step.output] = new float[lengths[step.output]];
    PlanMemory memory = new PlanMemory(constants, null, new Scratch());
    memory.kernels = kernels;
    step.run(memory);
  }

  /**
   * Returns a copy of the latest step that also applies a relu. Returns null unless that step
   * computes {@code x} and supports this.
   */
  Step fuseRelu(Tensor x, Tensor result) {
    Step last = steps.isEmpty() ? null : steps.get(steps.size() - 1);
    return last != null && last.output == x.slot ? last.withRelu(result) : null;
  }

  /** Returns the plan, with only the steps and constants that the outputs need. */
  Plan finish(Tensor[] inputs, Tensor[] outputs) {
    BitSet needed = new BitSet();
    for (Tensor output : outputs) {
      needed.set(output.slot);
    }
    List<Step> kept = new ArrayList<>();
    for (int i = steps.size() - 1; i >= 0; i--) {
      Step step = steps.get(i);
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
      if (decoded(slot) != null) {
        shared[slot] = weights.share(constants[slot]);
      }
    }
    Step[] ordered = kept.toArray(new Step[0]);
    BufferAssignment buffers =
        new BufferAssignment(ordered, Arrays.copyOf(lengths, slots), inputs, outputs);
    return new Plan(ordered, shared, buffers, inputs, outputs, budget);
  }
}
