/** This module runs exported policies on ONNX Runtime. */
module org.sb2jvm.onnxruntime {
  requires transitive org.sb2jvm;
  requires com.microsoft.onnxruntime;

  provides org.sb2jvm.spi.EngineProvider with
      org.sb2jvm.onnxruntime.OnnxRuntimeProvider;
}
