package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;

/** Collects the buffers and steps of a plan, folds constants, and holds the plan to its limits. */
final class Schedule {
  /** Numbers that a plan may take for buffers and tables, besides one for each byte of the file. */
  static final long MAX_NUMBERS = 1L << 24;

  /** Multiplications and comparisons that products and pools may take. */
  static final long MAX_WORK = 1L << 32;

  final Kernels kernels;

  private final long numberLimit;
  private final List<Step> steps = new ArrayList<>();
  private final BitSet sparse = new BitSet();
  private final BitSet absent = new BitSet();
  private float[][] constants = new float[16][];
  private int[] lengths = new int[16];
  private int slots;
  private long numbers;
  private double work;

  Schedule(Kernels kernels, int fileBytes) {
    this.kernels = kernels;
    this.numberLimit = MAX_NUMBERS + fileBytes;
  }

  /** Accounts for memory, before it is allocated. */
  void reserve(long count) {
    numbers += count;
    if (numbers > numberLimit) {
      throw new UnsupportedModelException(
          "the plan passes its limit of " + numberLimit + " numbers");
    }
  }

  void spend(int outputs, long operationsEach) {
    work += (double) outputs * operationsEach;
    if (work > MAX_WORK) {
      throw new UnsupportedModelException(
          "the plan passes its limit of " + MAX_WORK + " operations");
    }
  }

  /** Returns a tensor in a buffer of its own, for a step to fill. */
  Tensor allocate(int... shape) {
    return allocate(shape, 0);
  }

  /** As {@link #allocate(int...)}, with spare numbers after the end. */
  Tensor allocate(int[] shape, int spare) {
    Tensor tensor = new Tensor(slots, shape, null);
    if (slots == lengths.length) {
      lengths = Arrays.copyOf(lengths, 2 * slots);
      constants = Arrays.copyOf(constants, 2 * slots);
    }
    lengths[slots] = Kernels.padded(tensor.size + spare);
    reserve(lengths[slots++]);
    return tensor;
  }

  Tensor constant(Initializer initializer) {
    Tensor tensor = allocate(initializer.shape);
    constants[tensor.slot] = initializer.values();
    return tensor;
  }

  /**
   * Returns constant zeros that stand for something left out, so that products with them vanish.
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

  /** Notes that many of the tensor's numbers will be zero, which products can skip. */
  void markSparse(Tensor tensor) {
    sparse.set(tensor.slot);
  }

  boolean isSparse(Tensor tensor) {
    return sparse.get(tensor.slot);
  }

  boolean isConstant(Tensor tensor) {
    return constants[tensor.slot] != null;
  }

  /** Returns a constant's numbers in row-major order, followed by padding. */
  float[] values(Tensor tensor) {
    if (!isConstant(tensor)) {
      throw new UnsupportedModelException("its weights or bounds are not constant");
    }
    int slot = Copy.inOrder(this, tensor).slot;
    return constants[slot];
  }

  /** Appends a step, or runs it now if all its inputs are constant. */
  void add(Step step) {
    for (int input : step.inputs) {
      if (constants[input] == null) {
        steps.add(step);
        return;
      }
    }
    constants[step.output] = new float[lengths[step.output]];
    step.run(new Frame(constants));
  }

  /** Returns the latest step with a relu fused in, if it fills {@code x} and can; or else null. */
  Step fuseRelu(Tensor x, Tensor result) {
    Step last = steps.isEmpty() ? null : steps.get(steps.size() - 1);
    return last != null && last.output == x.slot ? last.withRelu(result) : null;
  }

  /** Keeps the steps and buffers that the outputs need. */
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
    for (Tensor input : inputs) {
      needed.set(input.slot);
    }
    float[][] shared = new float[slots][];
    int[] ownLengths = new int[slots];
    for (int slot = needed.nextSetBit(0); slot >= 0; slot = needed.nextSetBit(slot + 1)) {
      shared[slot] = constants[slot];
      ownLengths[slot] = constants[slot] == null ? lengths[slot] : 0;
    }
    return new Plan(kept.toArray(new Step[0]), shared, ownLengths, inputs, outputs);
  }
}
