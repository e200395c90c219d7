package org.sb2jvm;

/**
 * Names the library that does a policy's arithmetic. All engines give the same actions, up to float
 * rounding.
 */
public enum Engine {
  /** The Java engine runs ONNX files. It needs no other jar and no native library. */
  JAVA,
  /** ONNX Runtime runs ONNX files. It needs the artifact {@code sb2jvm-onnxruntime}. */
  ONNX_RUNTIME,
  /** TensorFlow runs SavedModels. It needs the artifact {@code sb2jvm-tensorflow}. */
  TENSORFLOW
}
