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

  // The busy flag is an int, because an AtomicBoolean would initialize a VarHandle, which adds
  // milliseconds to start-up.
  private final AtomicInteger busy = new AtomicInteger();
  private final Metadata metadata;
  private SoftReference<BatchCall> batch;
  private OverflowCheck overflowCheck;

  CallBuffers(Backend backend, Metadata metadata, CallMode mode) {
    this.metadata = metadata;
    inputNames = metadata.filterToGraphTensors(mode.inputNames());
    outputNames = metadata.filterToGraphTensors(mode.outputNames());
    inputs = newRowArraysForTensors(inputNames);
    outputs = newRowArraysForTensors(outputNames);
    observation = inputArray(Metadata.OBS_INPUT);
    observationLow = inputArray(Metadata.OBS_LOW_DIGITS_INPUT);
    state = inputArray(Metadata.STATE_INPUT);
    mask = inputArray(Metadata.MASK_INPUT);
    reward = inputArray(Metadata.PREV_REWARD_INPUT);
    noise = inputArray(Metadata.NOISE_INPUT);
    action = outputArray(Metadata.ACTION_OUTPUT);
    nextState = outputArray(Metadata.NEXT_STATE_OUTPUT);
    probabilities = outputArray(Metadata.PROBS_OUTPUT);
    mean = outputArray(Metadata.MEAN_OUTPUT);
    deviation = outputArray(Metadata.STD_OUTPUT);
    evaluator = backend.newEvaluator(inputNames, outputNames);
  }

  /** Returns a new array for one row of each of the named tensors. */
  float[][] newRowArraysForTensors(List<String> tensors) {
    float[][] arrays = new float[tensors.size()][];
    for (int i = 0; i < arrays.length; i++) {
      arrays[i] = new float[metadata.tensorWidth(tensors.get(i))];
    }
    return arrays;
  }

  private float[] inputArray(String name) {
    return inputNames.contains(name) ? inputs[inputNames.indexOf(name)] : new float[0];
  }

  private float[] outputArray(String name) {
    return outputNames.contains(name) ? outputs[outputNames.indexOf(name)] : new float[0];
  }

  boolean tryAcquire() {
    return busy.compareAndSet(0, 1);
  }

  void release() {
    busy.lazySet(0);
  }

  /**
   * Returns the reusable object that runs batches on these buffers. The garbage collector takes its
   * memory back once batches stop coming.
   */
  BatchCall reusableBatchCall() {
    BatchCall kept = batch == null ? null : batch.get();
    if (kept == null) {
      kept = new BatchCall(metadata, this);
      batch = new SoftReference<>(kept);
    }
    return kept;
  }

  /**
   * Runs the graph from the input arrays into the output arrays, and throws if the result may have
   * overflowed.
   *
   * @param ordinaryInputs whether the inputs are known to be finite and below the {@linkplain
   *     FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}
   * @return whether the outputs are finite and below that limit too
   */
  boolean runAndCheckForOverflow(boolean ordinaryInputs) {
    evaluator.run(inputs, outputs);
    boolean ordinaryOutputs = true;
    for (int i = 0; i < outputs.length; i++) {
      if (!FloatChecks.areFiniteAndNotHuge(outputs[i])) {
        requireFinite(outputNames.get(i), outputs[i]);
        ordinaryOutputs = false;
      }
    }
    if (!ordinaryInputs) {
      if (overflowCheck == null) {
        overflowCheck = new OverflowCheck(this);
      }
      overflowCheck.requireSameResultWithHugeAsInfinity();
    }
    return ordinaryOutputs;
  }

  /** Throws if an output holds NaN or infinity, which means that the network overflowed. */
  private static void requireFinite(String tensor, float[] values) {
    int index = FloatChecks.indexOfNonFinite(values);
    if (index >= 0) {
      throw new PolicyException(
          String.format(
              "The network gave %s for %s[%s]. Check the observation for values far beyond those"
                  + " seen in training",
              values[index], tensor, index));
    }
  }
}
