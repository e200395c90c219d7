package org.sb2jvm;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;

/** An evaluator with its arrays, lent to one call at a time. An absent tensor's array is empty. */
final class Lane {
  final float[] observation;
  final float[] state;
  final float[] mask;
  final float[] reward;
  final float[] noise;
  final float[] action;
  final float[] nextState;
  final float[] probabilities;
  final float[] mean;
  final float[] deviation;
  final Evaluator evaluator;

  // Not an AtomicBoolean, whose VarHandle takes milliseconds to start.
  private final AtomicInteger busy = new AtomicInteger();
  private final List<String> outputNames;
  private final float[][] inputs;
  private final float[][] outputs;

  Lane(Backend backend, Metadata metadata, Mode mode) {
    Map<String, float[]> arrays = new HashMap<>();
    List<String> inputNames = allocate(metadata, mode.inputs(), arrays);
    outputNames = allocate(metadata, mode.outputs(), arrays);
    inputs = select(arrays, inputNames);
    outputs = select(arrays, outputNames);
    float[] absent = {};
    observation = arrays.get(Metadata.OBS);
    state = arrays.getOrDefault(Metadata.STATE, absent);
    mask = arrays.getOrDefault(Metadata.MASK, absent);
    reward = arrays.getOrDefault(Metadata.PREV_REWARD, absent);
    noise = arrays.getOrDefault(Metadata.NOISE, absent);
    action = arrays.getOrDefault(Metadata.ACTION, absent);
    nextState = arrays.getOrDefault(Metadata.NEXT_STATE, absent);
    probabilities = arrays.getOrDefault(Metadata.PROBS, absent);
    mean = arrays.getOrDefault(Metadata.MEAN, absent);
    deviation = arrays.getOrDefault(Metadata.STD, absent);
    evaluator = backend.newEvaluator(inputNames, outputNames);
  }

  /** Adds an array for each of the tensors that the graph has, and returns their names. */
  private static List<String> allocate(
      Metadata metadata, String[] tensors, Map<String, float[]> arrays) {
    List<String> present = new ArrayList<>();
    for (String tensor : tensors) {
      if (metadata.width(tensor) > 0) {
        present.add(tensor);
        arrays.put(tensor, new float[metadata.width(tensor)]);
      }
    }
    return present;
  }

  private static float[][] select(Map<String, float[]> arrays, List<String> names) {
    float[][] selected = new float[names.size()][];
    for (int i = 0; i < selected.length; i++) {
      selected[i] = arrays.get(names.get(i));
    }
    return selected;
  }

  boolean tryAcquire() {
    return busy.compareAndSet(0, 1);
  }

  void release() {
    busy.lazySet(0);
  }

  /** Fills the output arrays from the input arrays. */
  void run() {
    evaluator.run(inputs, outputs);
    for (int i = 0; i < outputs.length; i++) {
      Floats.requireFiniteOutput(outputNames.get(i), outputs[i]);
    }
  }
}
