package org.sb2jvm;

import java.lang.ref.SoftReference;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;

/**
 * Holds an evaluator and the input and output arrays for one observation. One call at a time
 * borrows it. The array of a tensor that the graph or the {@link CallMode} lacks is empty.
 */
final class CallBuffers {
  final float[] observation;
  final float[] observationLow;
  final float[] state;
  final float[] mask;
  final float[] reward;
  final float[] noise;
  final float[] action;
  final float[] nextState;
  final float[] probabilities;
  final float[] mean;
  final float[] deviation;

  final List<String> inputNames;
  final List<String> outputNames;
  final float[][] inputs;
  final float[][] outputs;
  final Evaluator evaluator;

  /**
   * This reference keeps a native backend from being freed while a call holds these buffers. It is
   * null on the Java engine.
   */
  Object backendOwner;

  // An AtomicBoolean would start a VarHandle, which takes milliseconds.
  private final AtomicInteger busy = new AtomicInteger();
  private final Metadata metadata;
  private SoftReference<Batch> batch;
  private OverflowCheck overflowCheck;

  CallBuffers(Backend backend, Metadata metadata, CallMode mode) {
    this.metadata = metadata;
    inputNames = metadata.present(mode.inputs());
    outputNames = metadata.present(mode.outputs());
    inputs = allocate(inputNames);
    outputs = allocate(outputNames);
    observation = input(Metadata.OBS);
    observationLow = input(Metadata.OBS_LOW);
    state = input(Metadata.STATE);
    mask = input(Metadata.MASK);
    reward = input(Metadata.PREV_REWARD);
    noise = input(Metadata.NOISE);
    action = output(Metadata.ACTION);
    nextState = output(Metadata.NEXT_STATE);
    probabilities = output(Metadata.PROBS);
    mean = output(Metadata.MEAN);
    deviation = output(Metadata.STD);
    evaluator = backend.newEvaluator(inputNames, outputNames);
  }

  /** Returns a new array for each of the tensors. */
  float[][] allocate(List<String> tensors) {
    float[][] arrays = new float[tensors.size()][];
    for (int i = 0; i < arrays.length; i++) {
      arrays[i] = new float[metadata.width(tensors.get(i))];
    }
    return arrays;
  }

  private float[] input(String name) {
    return inputNames.contains(name) ? inputs[inputNames.indexOf(name)] : new float[0];
  }

  private float[] output(String name) {
    return outputNames.contains(name) ? outputs[outputNames.indexOf(name)] : new float[0];
  }

  boolean tryAcquire() {
    return busy.compareAndSet(0, 1);
  }

  void release() {
    busy.lazySet(0);
  }

  /**
   * Returns the scratch memory for batches. The garbage collector takes it back once batches stop
   * coming.
   */
  Batch batch() {
    Batch kept = batch == null ? null : batch.get();
    if (kept == null) {
      kept = new Batch(metadata, this);
      batch = new SoftReference<>(kept);
    }
    return kept;
  }

  /**
   * Fills the output arrays from the input arrays, or throws if the result cannot be trusted.
   *
   * @param ordinaryInputs whether the inputs are known to be {@linkplain Floats#areOrdinary
   *     ordinary}
   * @return whether the outputs are ordinary
   */
  boolean run(boolean ordinaryInputs) {
    evaluator.run(inputs, outputs);
    boolean ordinaryOutputs = true;
    for (int i = 0; i < outputs.length; i++) {
      if (!Floats.areOrdinary(outputs[i])) {
        requireFinite(outputNames.get(i), outputs[i]);
        ordinaryOutputs = false;
      }
    }
    if (!ordinaryInputs) {
      if (overflowCheck == null) {
        overflowCheck = new OverflowCheck(this);
      }
      overflowCheck.run();
    }
    return ordinaryOutputs;
  }

  /** Throws if an output holds NaN or infinity, which means that the network overflowed. */
  private static void requireFinite(String tensor, float[] values) {
    int index = Floats.indexOfNonFinite(values);
    if (index >= 0) {
      throw new PolicyException(
          String.format(
              "The network gave %s for %s[%s]. Check the observation for values far beyond those"
                  + " seen in training",
              values[index], tensor, index));
    }
  }
}
