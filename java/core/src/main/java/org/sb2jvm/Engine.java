package org.sb2jvm;

/** What does a policy's arithmetic. All engines give the same actions, up to float rounding. */
public enum Engine {
  /** Plain Java, for ONNX files. It needs no other jar and no native library. */
  JAVA,
  /** ONNX Runtime, for ONNX files. It needs the artifact {@code sb2jvm-onnxruntime}. */
  ONNX_RUNTIME,
  /** TensorFlow, for SavedModels. It needs the artifact {@code sb2jvm-tensorflow}. */
  TENSORFLOW
}
