package org.sb2jvm.spi;

import java.util.List;
import java.util.Map;

/** A graph that an engine has loaded. Its methods are called by one thread at a time. */
public interface Backend extends AutoCloseable {
  /** Returns the row width of each input, or -1 where it is not shaped {@code [batch, width]}. */
  Map<String, Integer> inputs();

  /** Returns the row width of each output, as {@link #inputs} does. */
  Map<String, Integer> outputs();

  /**
   * Returns an evaluator that may run at the same time as the others.
   *
   * @param inputs the tensors that it takes, in order; any other input of the graph is zeros
   * @param outputs the tensors that it gives, in order
   */
  Evaluator newEvaluator(List<String> inputs, List<String> outputs);

  /** Frees the graph. It is called once, while no evaluator runs. */
  @Override
  void close();
}
