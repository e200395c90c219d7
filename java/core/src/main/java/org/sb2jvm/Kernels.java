package org.sb2jvm;

/** The loops that do a policy's arithmetic, as {@link Policy#kernels} reports them. */
public enum Kernels {
  /** The Java engine's ordinary loops, which run on every JVM. */
  PLAIN,
  /** The Java engine's faster loops, which need {@code --add-modules jdk.incubator.vector}. */
  VECTOR,
  /** The native library of ONNX Runtime or TensorFlow. */
  NATIVE
}
