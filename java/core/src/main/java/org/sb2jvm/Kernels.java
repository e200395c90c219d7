package org.sb2jvm;

/**
 * Names the implementation of the inner loops that do a policy's arithmetic, as {@link
 * Policy#kernels} reports it.
 */
public enum Kernels {
  /** The Java engine uses its plain loops, which run on every JVM. */
  PLAIN,
  /**
   * The Java engine uses its faster loops, which need {@code --add-modules jdk.incubator.vector}.
   */
  VECTOR,
  /** The native library of ONNX Runtime or TensorFlow does the arithmetic. */
  NATIVE
}
