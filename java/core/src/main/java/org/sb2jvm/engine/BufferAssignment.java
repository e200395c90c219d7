package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.BitSet;

/**
 * Assigns a buffer to each tensor that is not constant. Once no later step reads a tensor, its
 * buffer goes to another.
 */
final class BufferAssignment {
  private static final int NO_INDEX = -1;

  private final int[] bufferOfSlot;
  private final int[] lengths;
  private int count;

  BufferAssignment(PlanStep[] steps, int[] slotLengths, Tensor[] inputs, Tensor[] outputs) {
    bufferOfSlot = new int[slotLengths.length];
    Arrays.fill(bufferOfSlot, NO_INDEX);
    lengths = new int[inputs.length + steps.length];
    int[] lastReader = new int[slotLengths.length];
    for (int i = 0; i < steps.length; i++) {
      for (int slot : steps[i].inputs) {
        lastReader[slot] = i;
      }
    }
    // Graph inputs never share their buffers. When a batch fills only some of a buffer's rows, the
    // unused rows then hold earlier inputs, and not intermediate results that could be huge.
    for (Tensor input : inputs) {
      assignBuffer(input.slot, count++, slotLengths);
      lastReader[input.slot] = NO_INDEX;
    }
    for (Tensor output : outputs) {
      lastReader[output.slot] = NO_INDEX;
    }
    BitSet free = new BitSet();
    for (int i = 0; i < steps.length; i++) {
      int output = steps[i].output;
      boolean remembers = steps[i].coverageOfCachedPatches() != null;
      int buffer =
          remembers || free.isEmpty()
              ? count++
              : findIdleBufferOfClosestLength(free, slotLengths[output]);
      free.clear(buffer);
      assignBuffer(output, buffer, slotLengths);
      if (remembers) {
        lastReader[output] = NO_INDEX;
      }
      for (int slot : steps[i].inputs) {
        if (lastReader[slot] == i && bufferOfSlot[slot] != NO_INDEX) {
          free.set(bufferOfSlot[slot]);
        }
      }
    }
  }

  private void assignBuffer(int slot, int buffer, int[] slotLengths) {
    bufferOfSlot[slot] = buffer;
    lengths[buffer] = Math.max(lengths[buffer], slotLengths[slot]);
  }

  /** Returns the index of the unused buffer whose length is nearest to the given length. */
  private int findIdleBufferOfClosestLength(BitSet free, int length) {
    int best = free.nextSetBit(0);
    for (int buffer = best; buffer >= 0; buffer = free.nextSetBit(buffer + 1)) {
      if (Math.abs(lengths[buffer] - length) < Math.abs(lengths[best] - length)) {
        best = buffer;
      }
    }
    return best;
  }

  /** Returns how many numbers all the buffers hold together. */
  long totalLength() {
    long size = 0;
    for (int length : lengths) {
      size += length;
    }
    return size;
  }

  /**
   * Allocates the buffers, and stores each in {@code slots} at the index of every tensor that uses
   * it.
   */
  void allocateBuffers(float[][] slots) {
    float[][] buffers = new float[count][];
    for (int buffer = 0; buffer < count; buffer++) {
      buffers[buffer] = new float[lengths[buffer]];
    }
    for (int slot = 0; slot < slots.length; slot++) {
      if (bufferOfSlot[slot] != NO_INDEX) {
        slots[slot] = buffers[bufferOfSlot[slot]];
      }
    }
  }
}
