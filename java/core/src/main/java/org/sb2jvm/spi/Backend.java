package org.sb2jvm.spi;

import java.util.List;
import java.util.Map;

/**
 * Represents a policy's graph that an engine has loaded. Its methods are called by one thread at a
 * time.
 */
public interface Backend extends AutoCloseable {
  /**
   * Returns the row width of each graph input. The width is -1 for an input that is not shaped
   * {@code [batch, width]}.
   */
  Map<String, Integer> inputs();

  /** Returns the row width of each graph output, as {@link #inputs} does for the inputs. */
  Map<String, Integer> outputs();

  /**
   * Returns an evaluator of the graph, which may run at the same time as this backend's other
   * evaluators.
   *
   * @param inputs the tensors that it takes, in order; any other input of the graph is zeros
   * @param outputs the tensors that it gives, in order
   */
  Evaluator newEvaluator(List<String> inputs, List<String> outputs);

  /** Frees the graph. It is called once, while no evaluator runs. */
  @Override
  void close();
}
